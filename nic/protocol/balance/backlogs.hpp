// How many chunks each tree gets, so that all would finish together. Every rank does the same sums.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weir::host {

// No backlog and no segment counts for more chunks, so that the sums cannot overflow.
inline constexpr uint32_t kMostBacklog = 1 << 22;

// In both, `shares` are a Balancer's, and stand for the trees' rates.

// The chunks that fill every tree up to `length` beyond the one that will run out first, where
// `length` is a time, given as the chunks that all trees together carry in it. At least 1.
uint32_t segment_size(std::span<const uint32_t> shares, std::span<const uint32_t> backlogs,
                      uint32_t length);

// Gives each of so many chunks to the tree that would finish it first.
std::vector<uint32_t> allot(std::span<const uint32_t> shares, std::span<const uint32_t> backlogs,
                            uint32_t chunks);

}  // namespace weir::host
