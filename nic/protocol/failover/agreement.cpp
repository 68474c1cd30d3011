#include "nic/protocol/failover/agreement.hpp"

#include <algorithm>

namespace weir::host {

void Agreement::open_epoch(Tree& tree, wire::Epoch epoch, bool is_failing_over, Time now) {
  striper_.clocks = {};
  kind_ = Kind::kOpening;
  sync_.emplace(trees_.version(), trees_.offer(now, is_failing_over), calls_.first_incomplete());
  sync_->propose(job_.propose_terms());
  if (trees_.current() != nullptr) striper_.propose(sync_->costs(), Balance::kStatic, now);
  tree.enqueue({&sync_->start(0), 0, 1}, epoch, now);
  tree.channels.announce_epoch(now);
}

void Agreement::cancel() {
  sync_.reset();
  schedule_.restart();
  is_due_ = needs_barrier_ = false;
}

void Agreement::on_call(const Operation& operation) {
  schedule_.on_call(total_bytes(operation.call, settings_.world));
  const uint64_t limit = operation.ends_with_barrier ? 0 : settings_.sync.most_copied_bytes;
  needs_barrier_ = !calls_.reserve_copy(striper_.most_unreleased_bytes(operation), limit);
}

Agreement::Step Agreement::advance(wire::Epoch epoch, bool is_eager, Time now) {
  // Syncs lie between calls, so the last call's chunks must all be on their trees.
  if (!striper_.advance(calls_.submitted() - calls_.finished() <= 1, epoch, now))
    return Step::kWait;
  if (sync_) {
    const bool is_needed =
        kind_ != Kind::kOrdinary || needs_barrier_ || schedule_.is_due(sync_->spacing());
    if (!is_needed) return Step::kGo;
    return sync_->is_done() ? apply(epoch, now) : Step::kWait;
  }
  if (needs_barrier_) {
    if (calls_.first_pending() == calls_.started()) start(Kind::kBarrier, epoch, now);
    return Step::kWait;
  }
  if ((is_due_ || schedule_.is_due(1)) && (is_eager || calls_.has_unstarted())) {
    start(Kind::kOrdinary, epoch, now);
  }
  return Step::kGo;
}

void Agreement::start(Kind kind, wire::Epoch epoch, Time now) {
  cancel();
  kind_ = kind;
  sync_.emplace(trees_.version(), trees_.offer(now), calls_.first_pending(), wanted_spacing());
  striper_.propose(sync_->costs(),
                   trees_.current()->has_fixed_shares() ? Balance::kStatic : settings_.balance,
                   now);
  const auto last_call = calls_.number_after(calls_.started() - 1);
  striper_.lead().enqueue({&sync_->start(last_call), 0, 1}, epoch, now);
}

// Shares follow the trees sooner with less spacing, so ask for no more than the caller keeps in
// flight, and no more than twice what the paths hold.
uint32_t Agreement::wanted_spacing() const {
  double on_paths = 0;
  trees_.for_each_current([&](const Tree& tree) {
    on_paths += tree.signals().bytes_per_second() * tree.signals().round_trip_seconds();
  });
  const auto bytes = static_cast<uint64_t>(std::min(2 * on_paths, 1e12));
  return schedule_.spacing_for(std::min(bytes, calls_.backlog_bytes()),
                               calls_.submitted() - calls_.finished());
}

// Every rank does the same with the outcome, before the same call.
Agreement::Step Agreement::apply(wire::Epoch epoch, Time now) {
  const bool is_opening = kind_ == Kind::kOpening;
  const uint64_t own = is_opening ? calls_.first_incomplete() : calls_.first_pending();
  if (is_opening) job_.agree(sync_->terms());
  calls_.drop_before(std::min(sync_->first_incomplete(), own));
  if (kind_ == Kind::kOrdinary) {
    // Chunks may be in flight on the old plan's trees, so a new plan needs a barrier first.
    is_due_ = true;
    needs_barrier_ |= sync_->changes_plan();
  } else if (!trees_.adopt(sync_->plan(), now)) {
    return Step::kNoPlan;
  }

  const bool has_new_plan = kind_ != Kind::kOrdinary && sync_->changes_plan();
  if (is_opening || has_new_plan) striper_.reset_shares();
  if (!has_new_plan) {
    // If no tree is usable on every rank, take the one that has just carried this sync.
    striper_.apply(sync_->costs(), is_opening ? epoch.recovery_tree : striper_.lead().label());
  }
  sync_.reset();
  return Step::kApplied;
}

}  // namespace weir::host
