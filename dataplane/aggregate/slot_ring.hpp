// A lane's slots, by sequence number, and the memory that they hold.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/aggregate/buffer_quota.hpp"
#include "dataplane/aggregate/lane_counters.hpp"
#include "dataplane/aggregate/slot.hpp"
#include "dataplane/aggregate/straggler_sampler.hpp"
#include "dataplane/aggregate/subtree.hpp"
#include "dataplane/aggregate/verdict.hpp"
#include "dataplane/aggregate/wait_tracker.hpp"
#include "dataplane/base/prefetch.hpp"

namespace weir::aggregate {

//      released      |      retired      |   open, closed or free   |
//                  oldest            first_open            oldest + 2 * window
//
// A slot is released once every rank below has said that it holds the result. A rank sends chunk s
// only when it holds every result up to s - window, and says so in the chunk, so two windows of
// slots suffice. Ranks that a quorum lets go ahead stop at the end of the ring.
class SlotRing {
 public:
  SlotRing(const Subtree& tree, uint8_t lane, SharedPool* pool);

  Slot& at(uint32_t sequence) { return slots_[sequence & mask_]; }
  // Chunks come in order, and a slot has seldom stayed in cache since the last child's.
  void prefetch_after(uint32_t sequence, reduce::IcrcJob* job) {
    prefetch(&at(sequence + 2), sizeof(Slot));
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

  // kTaken if the sequence number has a slot.
  Verdict check_range(uint32_t sequence) const;
  // Opens the header's free slot for its valid call.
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
  void release_before(uint32_t end, SlotMemory& memory);

  const Subtree& tree_;
  const wire::TreeParams& params_;
  wire::Header template_;  // With the current epoch.
  const uint32_t mask_;
  BufferQuota quota_;

  uint32_t oldest_;
  uint32_t first_open_;
  uint32_t released_by_root_;
  uint32_t completions_;

  std::vector<uint64_t> member_words_;
  std::vector<Buffer> early_;
  std::vector<Slot> slots_;
};

// An average of integers is truncated, so only the root can compute it.
inline bool only_root_sums(const wire::Call& call) {
  return call.op == wire::Op::kAvg && !wire::is_float(wire::payload_dtype(call));
}

}  // namespace weir::aggregate
