// How ranks tell each other what a tree costs. A sync keeps the highest cost of each tree.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace weir::host {

// A cost is the time that a chunk takes, or 0 for no measurement, or kUnusable.
inline constexpr int32_t kCostPerNanosecond = 16;
inline constexpr int32_t kUnusable = std::numeric_limits<int32_t>::max();
// A rank adds this if it saw the path change and timed only what came after, so its cost wins.
inline constexpr int32_t kSawChange = 1 << 30;
inline constexpr int32_t kHighestCost = kSawChange - 2;

constexpr int32_t to_cost(double nanoseconds) {
  return static_cast<int32_t>(
      std::clamp<double>(nanoseconds * kCostPerNanosecond, 1, kHighestCost));
}
constexpr uint32_t without_flag(int32_t cost) { return cost <= 0 ? 0 : cost & ~kSawChange; }

}  // namespace weir::host
