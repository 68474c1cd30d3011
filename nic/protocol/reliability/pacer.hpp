// Spreads a window's packets over a round trip.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/time.hpp"

namespace weir::host {

// A queue that others keep nearly full has no room for a burst, and each call starts with one of a
// whole window. One result also sets off all of a job's ranks at once. So bursts here are half as
// long as those of Linux's TCP.
class Pacer {
 public:
  // With an interval of 0 between chunks, it holds none back.
  void set_pace(Duration interval, uint32_t shortest_burst) {
    interval_ = interval;
    shortest_burst_ = shortest_burst;
  }

  uint32_t burst() const {
    if (interval_ == Duration()) return UINT32_MAX;
    return static_cast<uint32_t>(std::max<int64_t>(shortest_burst_, kBurstTime / interval_));
  }
  // How many chunks may leave now. A timer that fires late may make up for one burst.
  uint32_t credit(Time now) const {
    if (interval_ == Duration()) return UINT32_MAX;
    return static_cast<uint32_t>((now - paid_until(now)) / interval_);
  }
  // When it has credit for a whole burst.
  Time ready_at() const { return paid_until_ + burst() * interval_; }

  void on_sent(uint32_t count, Time now) {
    if (interval_ != Duration()) paid_until_ = paid_until(now) + count * interval_;
  }

 private:
  static constexpr Duration kBurstTime = std::chrono::microseconds(500);

  Time paid_until(Time now) const {
    return std::clamp(paid_until_, now - 2 * burst() * interval_, now);
  }

  Duration interval_{};
  uint32_t shortest_burst_ = 1;
  Time paid_until_;
};

}  // namespace weir::host
