// Decides which waiting job is tried next. A new job is tried at once. After that, sweeps go
// through all waiting jobs, oldest first.
#pragma once

#include <deque>
#include <optional>

#include "ctrl/place/job.hpp"

namespace weir::place {

class JobQueue {
 public:
  struct Turn {
    JobId job = 0;  // May have been placed or released since its turn was queued.
    bool may_auction = true;
  };

  void add(JobId job, bool try_at_once) {
    waiting_.push_back(job);
    if (try_at_once) turns_.push_back({job, true});
  }
  void remove(JobId job) { std::erase(waiting_, job); }
  void count_failure() { ++failures_; }
  void sweep_by(Time time) { next_sweep_ = std::min(next_sweep_, time); }
  Time deadline() const { return turns_.empty() ? next_sweep_ : Time{}; }

  void sweep_if_due(Time now, Duration interval) {
    if (!turns_.empty() || now < next_sweep_) return;
    next_sweep_ = waiting_.empty() ? kNever : now + interval;
    failures_ = 0;
    for (const JobId job : waiting_) turns_.push_back({job, false});
  }

  std::optional<Turn> next_turn() {
    if (turns_.empty()) return std::nullopt;
    const auto [job, is_new] = turns_.front();
    turns_.pop_front();
    return Turn{job, is_new || failures_ < kMaxFailuresInASweep};
  }

 private:
  static constexpr uint32_t kMaxFailuresInASweep = 8;

  std::vector<JobId> waiting_;
  std::deque<std::pair<JobId, bool>> turns_;  // Each job, and whether this is its first turn.
  uint32_t failures_ = 0;
  Time next_sweep_ = kNever;
};

}  // namespace weir::place
