#pragma once

#include "ctrl/plan/traffic/assignment.hpp"
#include "dataplane/base/random.hpp"

namespace weir::plan {

// Simulated annealing over the items' aggregators, always within memory. The result is no worse
// than `start`.
Assignment anneal(const Model& model, const Assignment& start, size_t moves, Random& random);

}  // namespace weir::plan
