// How much memory a job's trees take, and how much each rank may have in flight.
#pragma once

#include <cstdint>
#include <vector>

#include "ctrl/controller/laid_tree.hpp"

namespace weir::controller {

inline constexpr uint32_t kMinWindow = 4;

// What new trees can have at a node.
struct Room {
  uint64_t bytes = 0;
  uint32_t trees = 0;
};
using Rooms = std::vector<Room>;  // By node.

Rooms rooms_in(const Survey& survey);
uint64_t buffer_bytes(const AggregatorView& view);

// The largest chunk that fits the ranks, and every link and aggregator that the job may ever use.
uint32_t fit_chunk(const Job& job, const Survey& survey);

// Gives each aggregator the kind of memory that the job and the recipe call for.
void choose_memory(const Job& job, LaidTree& tree);

// Settles lanes, shares, windows and memory, and takes the memory out of `rooms`. All the trees
// together take at most `quota_bytes`. Throws plan::Error where even the least does not fit.
void size_trees(const Job& job, std::vector<LaidTree>& trees, const Survey& survey, Rooms& rooms,
                uint64_t quota_bytes);

}  // namespace weir::controller
