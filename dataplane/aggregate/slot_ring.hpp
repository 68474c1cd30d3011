// A lane's slots, by sequence number, and the memory that they hold.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/aggregate/buffer_quota.hpp"
#include "dataplane/aggregate/elastic_window.hpp"
#include "dataplane/aggregate/lane_counters.hpp"
#include "dataplane/aggregate/receipts.hpp"
#include "dataplane/aggregate/slot_array.hpp"
#include "dataplane/aggregate/straggler_sampler.hpp"
#include "dataplane/aggregate/subtree.hpp"
#include "dataplane/aggregate/verdict.hpp"
#include "dataplane/aggregate/wait_tracker.hpp"
#include "dataplane/base/prefetch.hpp"

namespace weir::aggregate {

//      released      |      retired      |   open, closed or free   |      free      |
//                  oldest            first_open                    end     oldest + 2 * window
//
// A slot is released once every rank below has said that it holds the result. A rank sends chunk s
// only when it holds every result up to s - window, and says so in the chunk, so two windows of
// slots suffice. Ranks that a quorum lets go ahead stop at the end of the ring.
//
// An elastic tree has memory for every slot before `end`, so no later chunk holds up an earlier
// one.
class SlotRing {
 public:
  SlotRing(const Subtree& tree, uint8_t lane, SharedPool* pool);

  Slot& at(uint32_t sequence) { return has_room_for(sequence) ? slots_[sequence] : free_slot_; }
  // Chunks come in order, and a slot has seldom stayed in cache since the last child's.
  void prefetch_after(uint32_t sequence, reduce::IcrcJob* job) {
    prefetch(slots_.address_of(sequence + 2), sizeof(Slot));
    const Slot& next = at(sequence + 1);
    if (job != nullptr) {
      job->next_sums = next.buffer().data;  // Its loop has time to spare for fetching them.
    } else if (next.buffer()) {
      prefetch(next.buffer().data, next.chunk().bytes);
    }
  }
  size_t size() const { return slots_.size(); }
  wire::Epoch epoch() const { return template_.epoch; }
  uint32_t oldest() const { return oldest_; }
  uint32_t first_open() const { return first_open_; }
  // The root's oldest(), as last heard.
  uint32_t released_by_root() const { return released_by_root_; }
  // Lets a child show that a result is lost, and not merely on its way.
  uint32_t completions() const { return completions_; }

  // What results tell the ranks, or 0 for the tree's window. Any thread may call these two.
  uint16_t window() const { return elastic_ ? static_cast<uint16_t>(elastic_->size()) : 0; }
  uint64_t borrowed_bytes() const { return elastic_ ? elastic_->borrowed_bytes() : 0; }
  // For the control thread.
  void trim(Time now) { slots_.trim(now); }

  // kTaken if the sequence number has a slot.
  Verdict check_range(uint32_t sequence) const;
  // The same, and if the lane also has the memory to open that slot.
  Verdict make_room(uint32_t sequence) {
    const Verdict verdict = check_range(sequence);
    return is_drop(verdict) || has_room_for(sequence) ? verdict : extend(sequence + 1);
  }
  // Says for whom the lane waits, when it has no room for a child's oldest chunk.
  void report_shortage(wire::Nack& nack, LaneIo& io);
  // Takes a poll's or a probe's word on the results that its child holds.
  void on_receipt(const wire::Header& header, LaneIo& io);

  // Opens the header's free slot for its valid call, after make_room().
  Verdict open(const wire::Header& header, const wire::Chunk& chunk, LaneIo& io);
  // The verdict on a packet whose call is not its slot's. A true disagreement raises a fault.
  Verdict refuse(const wire::Header& header, LaneIo& io);
  Fault mismatch(const wire::Header& header);
  // These follow each change of a slot to that state.
  void on_closed(uint32_t sequence, SlotMemory& memory);
  void on_retired(uint32_t sequence, SlotMemory& memory);
  void follow_root(uint32_t released, SlotMemory& memory);
  void return_quota(Slot& slot);

  void restart(wire::Epoch epoch, SlotMemory& memory);
  void clear(SlotMemory& memory);

  // The start of any packet that this lane sends.
  wire::Header header(wire::Type type, uint32_t sequence) const;

  LaneCounters counters;
  WaitTracker waits;
  StragglerSampler sampler;  // Only lane 0 takes samples.

 private:
  bool has_room_for(uint32_t sequence) const { return sequence - oldest_ < end_ - oldest_; }
  // The most that the slots before `end` can hold.
  uint64_t buffers_until(uint32_t end) const {
    return end - oldest_ + uint64_t{end - first_open_} * early_per_slot_;
  }
  Verdict extend(uint32_t end);
  void review_window(const wire::Call& call);
  void shrink_if_stalled(LaneIo& io);
  void prefetch_for_release();
  void release_before(uint32_t end, SlotMemory& memory);
  void on_empty();

  const Subtree& tree_;
  const wire::TreeParams& params_;
  wire::Header template_;  // With the current epoch.
  const uint32_t mask_;
  const uint32_t early_per_slot_;
  BufferQuota quota_;
  std::optional<ElasticWindow> elastic_;

  uint32_t oldest_;
  uint32_t first_open_;
  uint32_t end_;
  uint32_t released_by_root_;
  uint32_t completions_;
  uint32_t review_at_;  // The window is reviewed when first_open reaches this.
  // When the lane last looked for a stall, and how many slots it had closed.
  Time checked_at_;
  uint64_t closed_at_check_ = 0;

  SlotArray slots_;
  Receipts receipts_;
  std::vector<uint64_t> no_members_;
  Slot free_slot_;  // It stands for every slot from `end` on, and never changes.
};

// An average of integers is truncated, so only the root can compute it.
inline bool only_root_sums(const wire::Call& call) {
  return call.op == wire::Op::kAvg && !wire::is_float(wire::payload_dtype(call));
}

}  // namespace weir::aggregate
