// What a controller can count on in the aggregator inside a rank.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weir::wire {

// Each rank has a lease at each root, and a rank's thread keeps no more than this.
inline constexpr size_t kMaxRanksWithRankTrees = 1024;
inline constexpr uint32_t kMaxWindowInRanks = 512;

// A controller cannot ask a rank, so it chooses the tree's number there. The first 64 are for the
// trees that ranks join, and a plan's come round again after 15 versions.
constexpr uint16_t number_in_ranks(uint32_t plan_version, size_t index_in_plan) {
  return static_cast<uint16_t>(64 * (1 + plan_version % 15) + index_in_plan);
}

}  // namespace weir::wire
