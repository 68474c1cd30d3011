// Times whole calls, for the split between switches and ranks' trees.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/time.hpp"
#include "nic/protocol/balance/cost.hpp"

namespace weir::host {

// A rank that is early also times its wait for the others, so the lowest time of any rank counts. A
// sync keeps the highest cost, and so the time is negated.
class CallTimer {
 public:
  explicit CallTimer(Duration least_time) : least_time_(least_time) {}

  // Calls before this stripe had another split.
  void restart(uint64_t first_stripe) {
    first_stripe_ = first_stripe;
    bytes_ = 0;
    time_ = {};
  }

  // `bytes` is 0 for a call that says nothing about the split.
  void on_complete(uint64_t stripe, uint64_t bytes, Time started_at, Time now) {
    if (stripe >= first_stripe_ && bytes != 0) {
      bytes_ += bytes;
      time_ += now - std::max(started_at, completed_at_);
    }
    completed_at_ = now;
  }

  int32_t cost() const {
    if (time_ < least_time_) return kHighestCost;
    const double kibibytes = static_cast<double>(bytes_) / 1024;
    const double time = static_cast<double>(time_.count()) * kCostPerNanosecond / kibibytes;
    return kHighestCost - static_cast<int32_t>(std::clamp<double>(time, 1, kHighestCost));
  }
  // The time in a sync's outcome, or 0 if some rank has not timed enough.
  static uint32_t time_in(int32_t cost) { return kHighestCost - std::clamp(cost, 0, kHighestCost); }

 private:
  Duration least_time_;
  uint64_t first_stripe_ = 0;
  uint64_t bytes_ = 0;
  Duration time_{};
  Time completed_at_;
};

}  // namespace weir::host
