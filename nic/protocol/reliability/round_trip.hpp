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
  // `crowd` is the job's crowd_interval().
  explicit RoundTrip(Duration crowd = {})
      : initial_(std::max(kInitial, crowd / 16)),
        lowest_ceiling_(std::max(kLowestCeiling, 2 * crowd)) {}

  void sample(Duration measured) {
    shortest_ = std::min(shortest_, measured);
    if (smoothed_ == Duration::zero()) {
      smoothed_ = measured;
      variation_ = measured / 2;
      return;
    }
    // A peer's pause lengthens samples, and nothing shortens one. Averaging the pause out would
    // keep the longest timeouts for dozens of losses.
    if (const Duration most = std::max(kFarShorter * measured, lowest_ceiling_ / 8);
        smoothed_ > most) {
      smoothed_ = most;
      variation_ = std::min(variation_, most / 2);
    }
    variation_ += (std::chrono::abs(smoothed_ - measured) - variation_) / 4;
    smoothed_ += (measured - smoothed_) / 8;
  }

  Duration expected() const {
    return smoothed_ == Duration() ? initial_ : std::max(kFloor, smoothed_ + 4 * variation_);
  }
  Duration smoothed() const { return smoothed_; }
  // Round trips are far longer than they have been.
  bool is_inflated() const {
    return smoothed_ / 4 > shortest_ && smoothed_ - shortest_ > kInflation;
  }

  // After `in_a_row` timeouts with no result between them. Only the first two are likely to find a
  // loss. After those a rank is late or the switch is slow, and every rank's polls would add to its
  // load, so the timeout rises steeply.
  Duration timeout(uint32_t in_a_row) const {
    const uint32_t steps = std::clamp(in_a_row, 1U, 8U) - 1;
    const Duration ceiling = std::clamp(8 * smoothed_, lowest_ceiling_, kHighestCeiling);
    return std::min(std::min(expected(), ceiling) * (1 << 2 * steps), ceiling);
  }

 private:
  static constexpr Duration kFloor = std::chrono::microseconds(150);
  static constexpr Duration kInitial = std::chrono::milliseconds(1);
  static constexpr Duration kLowestCeiling = std::chrono::milliseconds(100);
  static constexpr Duration kHighestCeiling = std::chrono::seconds(1);
  static constexpr int kFarShorter = 16;
  static constexpr Duration kInflation = std::chrono::milliseconds(20);

  Duration initial_;
  Duration lowest_ceiling_;
  Duration smoothed_{};
  Duration variation_{};
  Duration shortest_ = Duration::max();
};

}  // namespace weir::host
