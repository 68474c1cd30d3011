#include "ctrl/jobs/progress_tracker.hpp"

namespace weir::jobs {

constexpr Duration kCacheLifetime = std::chrono::milliseconds(20);

void ProgressTracker::record(uint16_t child, const wire::Heartbeat& heartbeat) {
  auto& [progress, latest] = reports_[child];
  latest = heartbeat.latest;
  // Ignore the progress in a heartbeat that a later one has overtaken.
  if (progress.slowest_rank == wire::kEveryRank ||
      (!wire::precedes(heartbeat.progress.calls_started, progress.calls_started) &&
       !wire::precedes(heartbeat.progress.calls_finished, progress.calls_finished))) {
    progress = heartbeat.progress;
  }
}

wire::Progress ProgressTracker::summary(Time now) const {
  wire::Progress all;
  for (size_t index = 0; index < children_.size(); ++index) {
    const Membership& child = children_[index];
    // Count a child that has moved to another plan. It may still need the ranks that have not.
    const bool has_moved_on = child.state == Membership::State::kMovedOn;
    if (child.is_gone() && !has_moved_on) continue;
    wire::Progress own = reports_[index].progress;
    const uint32_t silent_ms = has_moved_on ? 0 : in_ms(now - child.heard_at);
    if (!child.is_aggregator || own.slowest_rank == wire::kEveryRank) {
      own = {child.rank, child.rank, own.calls_started, own.calls_finished, silent_ms};
    }
    if (all.slowest_rank == wire::kEveryRank) all = own;
    if (wire::precedes(own.calls_started, all.calls_started)) {
      all.slowest_rank = own.slowest_rank;
      all.calls_started = own.calls_started;
    }
    if (wire::precedes(own.calls_finished, all.calls_finished))
      all.calls_finished = own.calls_finished;
    if (own.silent_ms > all.silent_ms) {
      all.quietest_rank = own.quietest_rank;
      all.silent_ms = own.silent_ms;
    }
  }
  return all;
}

wire::Lateness ProgressTracker::lateness_of(uint16_t child) const {
  wire::Lateness own = stragglers_.lateness_of(child, own_lateness_);
  own.rank = children_[child].rank;
  return own;
}

wire::Lateness ProgressTracker::latest_rank() const {
  wire::Lateness worst;
  for (size_t child = 0; child < children_.size(); ++child) {
    const wire::Lateness own =
        children_[child].is_aggregator ? reports_[child].latest : lateness_of(child);
    if (is_worse(own, worst)) worst = own;
  }
  return worst;
}

wire::Status ProgressTracker::status(bool wants_fresh, Time now) {
  if (wants_fresh || now >= cached_until_) {
    cached_ = {.progress = summary(now), .latest = latest_rank()};
    cached_until_ = now + kCacheLifetime;
  }
  return cached_;
}

}  // namespace weir::jobs
