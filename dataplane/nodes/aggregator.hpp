// Where aggregation meets DPDK: datagrams go to their slots, and results become frames.
#pragma once

#include <cstdint>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/nodes/roce_endpoint.hpp"
#include "dataplane/runtime/core.hpp"
#include "dataplane/runtime/fault_injector.hpp"

namespace weir::pipeline {

class Lane final : private aggregate::LaneIo {
 public:
  explicit Lane(Core& core);

  // A datagram or RoCE packet for this core's lane.
  void receive(const Datagram& datagram) {
    if (has_faults_) [[unlikely]] {
      receive_with_faults(datagram);
    } else {
      dispatch(datagram);
    }
  }
  // Sends a copy of a datagram from this lane's UDP port.
  void answer(const wire::Path& path, wire::Bytes datagram) { send_copy(path, datagram, {}); }

  // Lets go of the packets that injected faults have held back long enough.
  void release_held();
  // Has the queue pairs send what is due.
  void flush() { roce_.flush(); }
  Cycles deadline() const {
    return std::min({inbound_.deadline(), outbound_.deadline(), roce_.deadline()});
  }

 private:
  friend class RoceEndpoint;

  aggregate::Buffer acquire() override { return pools_.acquire_slot(); }
  void release(aggregate::Buffer buffer) override { Pools::release_slot(buffer); }
  void send_result(const wire::Path& path, const wire::Header& header, aggregate::Buffer payload,
                   uint32_t bytes) override;
  void send(const wire::Path& path, const wire::Header& header, wire::Bytes body) override;
  void raise(const aggregate::Fault& fault) override;
  Time now() const override { return Time(to_duration(core_.now)); }

  void dispatch(const Datagram& datagram) {
    if (datagram.is_roce) {
      roce_.receive(datagram);
    } else {
      deliver(datagram);
    }
  }
  void deliver(const Datagram& datagram);
  void transmit(uint16_t port, Packet frame) {
    if (has_faults_) [[unlikely]] {
      send_with_faults(port, std::move(frame));
    } else {
      core_.transmit(port, std::move(frame));
    }
  }
  bool send_in_place(const wire::Path& path, const wire::Header& header, wire::Bytes result);
  void send_copy(const wire::Path& path, wire::Bytes head, wire::Bytes tail);
  Packet make_frame(const wire::Path& path, wire::Bytes head, wire::Bytes tail);
  void finish_and_send(const wire::Path& path, Packet frame, uint64_t datagram_sum);
  void receive_with_faults(const Datagram& datagram);
  void send_with_faults(uint16_t port, Packet frame);
  void release_inbound();
  void release_outbound();

  Core& core_;
  const Pools& pools_;
  bool has_faults_;
  FaultInjector inbound_;
  FaultInjector outbound_;
  RoceEndpoint roce_;
};

// A datagram as it travels between threads.
inline Note note_for(const Datagram& datagram) {
  return {datagram.path, datagram.lane, datagram.is_roce ? Errand::kRoce : Errand::kDatagram,
          datagram.marked};
}
inline Datagram datagram_in(rte_mbuf& packet) {
  const Note& note = note_of(packet);
  return {note.path, note.lane, note.marked, bytes_of(packet), note.errand == Errand::kRoce};
}

}  // namespace weir::pipeline
