// Connects one core's RoCE queue pairs to the pipeline: it turns packets into datagrams, and
// datagrams into frames.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/nodes/fault_injector.hpp"
#include "dataplane/roce/table.hpp"

namespace weir::pipeline {

// Frees the mbuf behind a message's body.
inline void release_body(const roce::Body& body) {
  rte_pktmbuf_free_seg(static_cast<rte_mbuf*>(body.handle));
}

class RoceEndpoint final : private roce::Output {
 public:
  RoceEndpoint(Core& core, FaultInjector& faults);

  // Takes a whole IPv4 packet. Returns the datagram that it completes, if any, which stays valid
  // until the next call.
  std::optional<Datagram> receive(const Datagram& packet);

  // Returns the working queue pair that replaces UDP on this path, or null.
  roce::Connection* connection_for(const wire::Path& path, const wire::Header& header) const {
    roce::Connection* const found = table_.find(header, core_.id, path);
    return found != nullptr && found->has_path && !found->queue_pair.has_failed() ? found : nullptr;
  }
  // These work like LaneIo's. The messages leave with the next flush().
  void send_result(roce::Connection& connection, const wire::Header& header,
                   aggregate::Buffer payload, uint32_t bytes);
  void send(roce::Connection& connection, const wire::Header& header, wire::Bytes body);

  // Call it after each burst, so that a burst sends one ACK and requests one.
  void flush() {
    if (!to_flush_.empty() || core_.now >= deadline_) transmit();
  }
  Cycles deadline() const { return deadline_; }

 private:
  struct Outgoing {
    const wire::RoceHeaders& headers;
    wire::Bytes head;
    wire::Bytes part;
    uint32_t frame_bytes;
  };

  void send(const wire::RoceHeaders& headers, wire::Bytes head, const roce::Body& body,
            wire::Bytes part) override;
  void release(const roce::Body& body) override { release_body(body); }

  std::nullopt_t drop(uint16_t port, Drop reason) {
    core_.count(port, reason);
    return std::nullopt;
  }
  bool post(roce::Connection& connection, const wire::Header& header, const roce::Body& body);
  void mark_for_flush(roce::Connection& connection);
  void transmit();
  void transmit(roce::Connection& connection, Time now);
  std::byte* write_start(std::byte* frame, const Outgoing& packet) const;
  void write_rest(std::byte* frame, std::byte* rest, const Outgoing& packet, rte_mbuf* slot) const;
  void send_chained(const Outgoing& packet, rte_mbuf& slot);
  Time now() const {
    return Time(Duration(static_cast<int64_t>(static_cast<double>(core_.now) * ns_per_cycle_)));
  }

  Core& core_;
  FaultInjector& faults_;
  const Pools& pools_;
  const roce::Table& table_;
  const wire::Crc crc_ = wire::crc();
  const double ns_per_cycle_;
  roce::Connection* sender_ = nullptr;  // The connection that send() builds frames for.

  // These hold queue pair numbers, since the control plane may remove a connection between rounds.
  std::vector<uint32_t> to_flush_;
  std::vector<uint32_t> timed_;
  Cycles deadline_ = kNoDeadline;  // No later than the first of timed_.
};

}  // namespace weir::pipeline
