#include "dataplane/aggregate/wait_tracker.hpp"

namespace weir::aggregate {

void WaitTracker::report(const Slot& slot, uint32_t sequence, wire::Nack& nack, LaneIo& io) {
  const TreeSpec& spec = tree_.spec;
  nack.waiting_count = slot.waiting_count();
  for (uint16_t child = 0; child < spec.child_count(); ++child) {
    const bool is_awaited = slot.waits_for(tree_.members_of(child));
    awaited_[child].store(is_awaited, std::memory_order_relaxed);
    if (!is_awaited) continue;
    const uint16_t rank = spec.ranks[tree_.members_of(child).first];
    // Name only a rank that is our own child. A child aggregator knows which of its ranks is late.
    if (nack.waiting_for == wire::kEveryRank && !spec.children[child].tree) nack.waiting_for = rank;
    if (tree_.is_gone(child)) {
      io.raise({.kind = Fault::Kind::kChildIsGone,
                .tree = spec.id,
                .child = child,
                .rank = rank,
                .key = spec.params.key,
                .call = slot.call()});
    }
  }
  sequence_ = sequence;
  is_waiting_.store(true, std::memory_order_release);
}

}  // namespace weir::aggregate
