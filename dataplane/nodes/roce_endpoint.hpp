// Where one core's queue pairs meet DPDK: packets become a lane's datagrams, and its answers
// frames.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/roce/table.hpp"
#include "dataplane/runtime/core.hpp"

namespace weir::pipeline {

class Lane;

// Lets go of what a queue pair was given as a body.
inline void release_body(const roce::Body& body) {
  rte_pktmbuf_free_seg(static_cast<rte_mbuf*>(body.handle));
}

class RoceEndpoint final : private roce::Outlet {
 public:
  RoceEndpoint(Core& core, Lane& lane);

  // Its bytes are a whole IPv4 packet.
  void receive(const Datagram& packet);

  // The queue pair that stands in for the path, if there is one that works.
  roce::Connection* connection_for(const wire::Path& path, const wire::Header& header) const {
    roce::Connection* const found = table_.find(header, core_.id, path);
    return found != nullptr && found->is_heard && !found->queue_pair.has_failed() ? found : nullptr;
  }
  // As LaneIo's. What they post leaves with the next flush().
  void send_result(roce::Connection& connection, const wire::Header& header,
                   aggregate::Buffer payload, uint32_t bytes);
  void send(roce::Connection& connection, const wire::Header& header, wire::Bytes body);

  // After each burst, so that one ACK answers all of it, and one is asked for.
  void flush() {
    if (!touched_.empty() || core_.now >= deadline_) transmit();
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

  bool post(roce::Connection& connection, const wire::Header& header, const roce::Body& body);
  void touch(roce::Connection& connection);
  void transmit();
  void transmit(roce::Connection& connection, Time now);
  std::byte* write_start(std::byte* frame, const Outgoing& packet) const;
  void write_rest(std::byte* frame, std::byte* rest, const Outgoing& packet, rte_mbuf* slot) const;
  void send_chained(const Outgoing& packet, rte_mbuf& slot);
  Time now() const {
    return Time(Duration(static_cast<int64_t>(static_cast<double>(core_.now) * ns_per_cycle_)));
  }

  Core& core_;
  Lane& lane_;
  const Pools& pools_;
  const roce::Table& table_;
  const wire::Crc crc_ = wire::crc();
  const double ns_per_cycle_;
  const bool has_faults_;
  roce::Connection* sender_ = nullptr;  // Whose queue pair is at work.

  // By number, since the control plane may take a connection away between rounds.
  std::vector<uint32_t> touched_;
  std::vector<uint32_t> timed_;
  Cycles deadline_ = kNoDeadline;  // No later than the first of timed_.
};

}  // namespace weir::pipeline
