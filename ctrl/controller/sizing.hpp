// How much memory a job's trees take, and how much each rank may have in flight.
#pragma once

#include <cstdint>
#include <vector>

#include "ctrl/controller/compiled_tree.hpp"

namespace weir::controller {

// What is free for new trees at a node.
struct Capacity {
  uint64_t bytes = 0;
  uint32_t trees = 0;
};
using Capacities = std::vector<Capacity>;  // By node.

Capacities free_capacities(const FabricState& state);
uint64_t buffer_bytes(const AggregatorView& view);

// The largest chunk that fits the ranks, and every link and aggregator that the job may ever use.
uint32_t fit_chunk(const JobInfo& job, const FabricState& state);

// Gives each aggregator the kind of memory that the job and the tree's inputs call for.
void choose_memory(const JobInfo& job, CompiledTree& tree);

// Chooses lanes, shares, windows and memory, and takes the memory out of `free`. All the trees
// together take at most `quota_bytes`. Throws plan::Error where even the least does not fit.
void size_trees(const JobInfo& job, std::vector<CompiledTree>& trees, const FabricState& state,
                Capacities& free, uint64_t quota_bytes);

}  // namespace weir::controller
