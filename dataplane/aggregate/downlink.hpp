// What a lane sends to its children: results, NACKs, ACKs and epoch announcements.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/aggregate/slot_ring.hpp"

namespace weir::aggregate {

class Downlink {
 public:
  Downlink(const Subtree& tree, uint8_t lane, SlotRing& ring);
  void restart();

  // Sends a closed slot's result to each child that contributed. The last one also gets `flags`.
  void send_results(uint32_t sequence, wire::Flags flags, LaneIo& io);
  // False if only the parent has kept the result.
  bool resend_result(uint32_t sequence, uint16_t child, LaneIo& io);
  // Sends a closed slot's result to one member that asked the root for it.
  void send_direct(wire::Type type, uint32_t sequence, uint16_t member, wire::Flags flags,
                   LaneIo& io);
  void set_caches_results(uint16_t child, bool caches) { children_[child].caches_results = caches; }

  // Children send in order, so a gap is a loss. Reporting it at once saves the child a round trip.
  void nack_gap(uint16_t child, uint32_t sequence, LaneIo& io);
  uint32_t expected_from(uint16_t child) const { return children_[child].expected; }

  // An ACK must not cover a chunk that bypassed its slot, since that may still be in a queue.
  void note_bypassed(uint16_t child, uint32_t sequence);
  void send_ack(const wire::Header& contribution, LaneIo& io);

  // Tells the children that have not sent the epoch's first chunk that the epoch has begun.
  void announce_epoch(LaneIo& io);

  // Addresses the header to the child, adds the completion count, and sends it.
  void send(wire::Header header, uint16_t child, wire::Bytes body, LaneIo& io) const;

 private:
  struct ChildState {
    wire::Path path;  // To its port for this lane.
    uint16_t tree = 0;
    bool caches_results = false;
    uint32_t expected = 0;      // The sequence number after its highest.
    uint32_t bypassed_end = 0;  // The one after its highest that bypassed a slot.
  };

  wire::Header result_header(wire::Type type, uint32_t sequence);
  void send_result(wire::Header& header, uint16_t child, wire::Flags flags, LaneIo& io);
  uint32_t bypassed_distance(uint16_t child) const;

  const Subtree& tree_;
  SlotRing& ring_;
  std::vector<ChildState> children_;
};

}  // namespace weir::aggregate
