// What a lane sends to its children: results, NACKs, ACKs and epoch announcements.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "dataplane/aggregate/result_batch.hpp"
#include "dataplane/aggregate/return_paths.hpp"
#include "dataplane/aggregate/slot_ring.hpp"
#include "dataplane/wire/weir/reorder_window.hpp"

namespace weir::aggregate {

// Results wait for flush(), so that each child gets them in a train. Any other packet for a child
// flushes them first, so a child never hears of a result that has not left.
class Downlink {
 public:
  Downlink(const Subtree& tree, uint8_t lane, SlotRing& ring);
  void restart();

  // Queues a closed slot's result for each child that contributed. The last one also gets `flags`.
  void queue_result(uint32_t sequence, wire::Flags flags, LaneIo& io);
  void flush(LaneIo& io) {
    if (queued_count_ != 0) send_queued(io);
  }
  // Results name the shortest window on their way. 0 is the tree's.
  void set_window_above(uint16_t window) { window_above_ = window; }
  // False if only the parent has kept the result.
  bool resend_result(uint32_t sequence, uint16_t child, LaneIo& io);
  // Sends a closed slot's result to one member that asked the root for it.
  void send_direct(wire::Type type, uint32_t sequence, uint16_t member, wire::Flags flags,
                   LaneIo& io);
  void set_caches_results(uint16_t child, bool caches) { children_[child].caches_results = caches; }

  // Children send in order, so a gap that outlasts the reorder window is a loss. Reporting it
  // unasked saves the child a round trip. The header's chunk must be in its slot already.
  void nack_gap(const wire::Header& header, LaneIo& io) {
    ChildState& child = children_[header.child];
    if (header.sequence != child.expected || child.reordering.span() != Duration()) [[unlikely]] {
      return find_gaps(header, io);
    }
    child.checked_end = ++child.expected;
  }
  uint32_t expected_from(uint16_t child) const { return children_[child].expected; }

  // An ACK must not cover a chunk that bypassed its slot, since that may still be in a queue.
  void note_bypassed(uint16_t child, uint32_t sequence);
  void send_ack(const wire::Header& contribution, LaneIo& io);

  // Tells the children that have not sent the epoch's first chunk that the epoch has begun.
  void announce_epoch(LaneIo& io);

  // Addresses the header to the child, adds the completion count, and sends it.
  void send(wire::Header header, uint16_t child, wire::Bytes body, LaneIo& io);

  ReturnPaths paths;

 private:
  struct ChildState {
    bool caches_results = false;
    uint32_t expected = 0;                        // The sequence number after its highest.
    uint32_t checked_end = 0;                     // The gaps before this one have had their NACK.
    uint32_t bypassed_end = 0;                    // The one after its highest that bypassed a slot.
    wire::ReorderWindow<uint32_t> reordering{0};  // Of `expected`.
  };

  struct Queued {
    uint32_t sequence = 0;
    uint32_t completions = 0;  // A later count would make the results behind this one seem lost.
    wire::Flags flags = 0;
  };

  wire::Header result_header(wire::Type type, uint32_t sequence);
  void send_queued(LaneIo& io);
  void find_gaps(const wire::Header& header, LaneIo& io);
  void note_late(const wire::Header& header, Time now);
  void send_nack(uint16_t child, uint32_t first, uint32_t end, LaneIo& io);
  uint32_t bypassed_distance(uint16_t child) const;

  const Subtree& tree_;
  SlotRing& ring_;
  std::vector<ChildState> children_;
  uint16_t window_above_ = 0;
  uint32_t queued_count_ = 0;
  uint32_t queued_bytes_ = 0;
  std::array<Queued, ResultBatch::kMaxResults> queued_;
};

}  // namespace weir::aggregate
