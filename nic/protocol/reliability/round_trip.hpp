// The round-trip time to a lane, and the timeout that follows from it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/time.hpp"

namespace weir::host {

// RFC 6298's estimator. The floor is far below TCP's because a timeout here costs only a small
// poll: no chunk is sent again until the lane says that it is missing.
class RoundTrip {
 public:
  void sample(Duration measured) {
    if (smoothed_ == Duration::zero()) {
      smoothed_ = measured;
      variation_ = measured / 2;
      return;
    }
    variation_ += (std::chrono::abs(smoothed_ - measured) - variation_) / 4;
    smoothed_ += (measured - smoothed_) / 8;
  }

  Duration expected() const { return std::max(kFloor, smoothed_ + 4 * variation_); }

  // After `in_a_row` timeouts with no result between them.
  Duration timeout(uint32_t in_a_row) const {
    const uint32_t doublings = std::min(in_a_row - std::min(in_a_row, kQuickTries), 16U);
    return std::min(expected() * (1 << doublings), kCeiling);
  }

 private:
  static constexpr Duration kFloor = std::chrono::microseconds(150);
  static constexpr Duration kCeiling = std::chrono::milliseconds(100);
  static constexpr uint32_t kQuickTries = 2;

  Duration smoothed_{};
  Duration variation_{};
};

}  // namespace weir::host
