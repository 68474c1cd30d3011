// Calls the planners on the fabric as it is now.
#pragma once

#include <vector>

#include "ctrl/controller/sizing.hpp"
#include "ctrl/plan/planner.hpp"

namespace weir::controller {

struct Demand {
  const JobInfo* job = nullptr;
  std::vector<plan::Tree> kept;  // Empty if the job needs new trees.
  bool uses_ranks = false;       // New trees may aggregate in its ranks.
};

// Plans the jobs together, on what works of the fabric and in the memory that `free` has free.
// `options` gives the objective, method, seed and progress. Throws plan::Error.
plan::Plan plan_together(const std::vector<Demand>& demands, const FabricState& state,
                         const Capacities& free, plan::Options options);

// A reproducible job's one tree. Its grouping depends on the job and the fabric file alone; only
// its paths avoid what has failed. Throws plan::Error if today's fabric cannot carry it.
plan::Tree reproducible_tree(const JobInfo& job, const FabricState& state);

}  // namespace weir::controller
