// Connects one core's lane of every tree to the pipeline. It hands datagrams to the trees, and
// sends their output over UDP or RoCE.
#pragma once

#include <cstdint>

#include "dataplane/aggregate/intake.hpp"
#include "dataplane/nodes/icrc_checker.hpp"
#include "dataplane/nodes/roce_endpoint.hpp"
#include "dataplane/nodes/train_sender.hpp"
#include "dataplane/nodes/udp_sender.hpp"

namespace weir::pipeline {

class Aggregator final : private aggregate::LaneIo {
 public:
  explicit Aggregator(Core& core)
      : core_(core),
        pools_(core.pools),
        intake_(core.dataplane.trees, core.id, *this),
        faults_(core),
        trains_(core),
        udp_(core, faults_),
        roce_(core, faults_) {}

  // Takes a datagram or RoCE packet for this core's lane.
  void receive(const Datagram& datagram) {
    if (faults_.is_on()) [[unlikely]] {
      faults_.receive(datagram, [this](const Datagram& passed) { dispatch(passed); });
    } else {
      dispatch(datagram);
    }
  }
  // Takes at most kRxBurst RoCE packets, which is faster than one at a time.
  void receive_roce(std::span<const Datagram> packets);
  // Takes and frees at most kRxBurst packets that another core received.
  void receive_steered(std::span<rte_mbuf*> burst, bool is_backlogged);
  // Sends the control plane's datagram from this lane's UDP port.
  void reply(const wire::Path& path, wire::Bytes datagram) { udp_.send(path, datagram, {}); }

  // Passes on the packets that fault injection has held back long enough.
  void release_held() {
    faults_.release([this](const Datagram& held) { dispatch(held); });
  }
  // Sends the burst's results, and what the queue pairs have due. Each round must end with it.
  void flush() {
    intake_.flush();
    roce_.flush();
  }
  Cycles deadline() const { return std::min(faults_.deadline(), roce_.deadline()); }

 private:
  aggregate::Buffer acquire() override { return core_.slots.acquire(intake_.tree()); }
  void release(aggregate::Buffer buffer) override { core_.slots.release(buffer); }
  void send_result(const wire::Path& path, const wire::Header& header, aggregate::Buffer payload,
                   uint32_t bytes) override;
  void send_results(aggregate::ResultBatch& batch) override;
  void send(const wire::Path& path, const wire::Header& header, wire::Bytes body) override;
  void raise(const aggregate::Fault& fault) override;
  Time now() const override { return Time(to_duration(core_.now)); }

  void dispatch(const Datagram& datagram) {
    if (!datagram.is_roce) {
      deliver(datagram.path, datagram.bytes, datagram.marked);
    } else {
      dispatch_roce({&datagram, 1});
    }
  }
  void dispatch_roce(std::span<const Datagram> packets);
  void deliver(const wire::Path& path, const aggregate::Payload& datagram, bool marked);

  Core& core_;
  const Pools& pools_;
  aggregate::Intake intake_;
  FaultInjector faults_;
  TrainSender trains_;
  UdpSender udp_;
  RoceEndpoint roce_;
  IcrcChecker icrcs_;
};

}  // namespace weir::pipeline
