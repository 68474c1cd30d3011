// One core's share of a tree: a ring of slots, and the exchange with the children that fills it.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/aggregate/counter.hpp"
#include "dataplane/aggregate/io.hpp"
#include "dataplane/aggregate/slot.hpp"
#include "dataplane/aggregate/tree_spec.hpp"
#include "dataplane/aggregate/verdict.hpp"

namespace weir::aggregate {

struct LaneCounters {
  Counter bytes_in;
  Counter opened;
  Counter closed;
  Counter released;
  Counter results_resent;
  Counter chunks_requested;
};

// Sequence numbers before `oldest_` are forgotten: every child has said that it holds their
// results. Those from there to `first_open_` keep a result, and a window from there on may be open.
// A child sends chunk s only when it holds every result up to s - window, and says so in the
// chunk, so two windows of slots always suffice.
class alignas(128) Lane {
 public:
  Lane(const TreeSpec& tree, uint16_t index, std::span<const std::atomic<bool>> gone);

  // For the owning core. The header has been checked against the tree.
  Verdict contribute(const wire::Header& header, wire::Bytes payload, bool marked, LaneIo& io);
  Verdict answer(const wire::Header& header, wire::Bytes body, LaneIo& io);

  // Once no core can reach the lane.
  void release(SlotMemory& memory);

  // For any thread.
  const LaneCounters& counters() const { return counters_; }
  // Whether a child has asked about a chunk that is still open, and which then lacked this one.
  bool is_stuck_on(uint16_t child) const;

 private:
  uint32_t index_of(uint32_t sequence) const { return sequence & (2 * tree_.window - 1); }
  Slot& slot(uint32_t sequence) { return slots_[index_of(sequence)]; }
  Verdict check_range(uint32_t sequence) const;
  Verdict refuse(const Slot& slot, const wire::Header& header, LaneIo& io) const;
  void request_skipped(uint16_t child, uint32_t sequence, LaneIo& io);
  void close(uint32_t sequence, uint16_t last_child, LaneIo& io);
  void note_wait(uint32_t sequence, wire::Report& report, LaneIo& io);

  wire::Header header_for(wire::Type type, uint32_t sequence) const;
  wire::Header result_header(uint32_t sequence);
  void send_result(wire::Header& header, uint16_t child, uint8_t flags, LaneIo& io);
  void send_report(const wire::Report& report, uint16_t child, uint32_t base, LaneIo& io) const;

  const TreeSpec& tree_;
  const uint16_t index_;
  const std::span<const std::atomic<bool>> gone_;

  uint32_t oldest_;
  uint32_t first_open_;
  uint32_t closings_;  // Lets a child show that a result is lost, and not merely on its way.

  std::vector<uint64_t> arrived_;
  std::vector<Buffer> early_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> closed_as_;  // By slot: closings_ just after it closed.
  std::vector<uint32_t> expected_;   // By child: the sequence number after its highest.

  LaneCounters counters_;
  uint32_t stuck_sequence_ = 0;
  std::atomic<bool> stuck_{false};
  std::vector<std::atomic<bool>> stuck_on_;
};

}  // namespace weir::aggregate
