// Times whole calls, for the split between switches and ranks' trees.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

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

  // The same for a new search. The first time that it could give is dropped, since windows are
  // still opening and buffers being touched. That time would make any later split look better.
  void restart_cold(uint64_t first_stripe) {
    restart(first_stripe);
    is_cold_ = true;
  }

  // These bytes have travelled as headers, which take about a sixteenth of the time.
  void on_zeros(uint64_t bytes) { saved_bytes_ += bytes - bytes / 16; }

  // `bytes` is 0 for a call that says nothing about the split.
  void on_complete(uint64_t stripe, uint64_t bytes, Time started_at, Time now) {
    const uint64_t saved = std::min(std::exchange(saved_bytes_, 0), bytes - bytes / 16);
    if (stripe >= first_stripe_ && bytes != 0) {
      bytes_ += std::max<uint64_t>(bytes - saved, 1);
      time_ += now - std::max(started_at, completed_at_);
      if (time_ >= least_time_ && std::exchange(is_cold_, false)) restart(first_stripe_);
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
  bool is_cold_ = false;
  uint64_t bytes_ = 0;
  uint64_t saved_bytes_ = 0;  // Since the last call ended.
  Duration time_{};
  Time completed_at_;
};

}  // namespace weir::host
