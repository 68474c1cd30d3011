#pragma once

#include "ctrl/plan/traffic/placement.hpp"
#include "dataplane/base/random.hpp"

namespace weir::plan {

// Simulated annealing over the items' aggregators, always within memory. The result is no worse
// than `start`.
Placement anneal(const Model& model, const Placement& start, size_t moves, Random& random);

}  // namespace weir::plan
