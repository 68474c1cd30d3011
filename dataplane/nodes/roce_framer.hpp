// Builds the frames in which one core's RoCE packets leave, with their ICRCs.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/nodes/fault_injector.hpp"
#include "dataplane/roce/table.hpp"

namespace weir::pipeline {

class RoceFramer {
 public:
  // A packet's payload is `head` and then `part`, which lies in `body`.
  struct Outgoing {
    const roce::Connection& connection;
    const wire::RoceHeaders& headers;
    wire::Bytes head;
    const roce::Body& body;
    wire::Bytes part;
  };

  RoceFramer(Core& core, FaultInjector& faults)
      : core_(core), faults_(faults), pools_(core.pools) {}

  void send(const Outgoing& packet);

  // No slot changes between these two calls, so the packets of a long result need their payloads'
  // CRCs only for the first child.
  void begin_batch() { batch_ = ++batches_; }
  void end_batch() { batch_ = 0; }

 private:
  struct PartCrc {
    wire::Bytes part;
    uint64_t batch = 0;
    uint32_t state = 0;
  };

  std::byte* write_start(std::byte* frame, const Outgoing& packet) const;
  void write_rest(std::byte* frame, std::byte* rest, const Outgoing& packet, rte_mbuf* slot);
  void send_chained(const Outgoing& packet, uint32_t frame_bytes, rte_mbuf& slot);
  void write_in_place(std::byte* room, const Outgoing& packet, rte_mbuf* slot);
  void send_copy(const Outgoing& packet, uint32_t frame_bytes, rte_mbuf* slot);
  uint32_t crc_of(wire::Bytes part);

  Core& core_;
  FaultInjector& faults_;
  const Pools& pools_;
  const wire::Crc crc_ = wire::crc();
  uint64_t batches_ = 0;
  uint64_t batch_ = 0;                  // 0 between batches.
  std::array<PartCrc, 256> part_crcs_;  // A cache, by the part's address.
};

}  // namespace weir::pipeline
