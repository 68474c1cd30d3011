// Gives parts their trees, with as little traffic as it can within the nodes' memory.
#pragma once

#include <vector>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// Fills the empty mixes: all of them for the traffic objective, and for the rate objective those of
// jobs with parts, as a starting point. Returns a lower bound on their traffic in bytes.
double place_parts(const Problem& problem, std::vector<TreeMix>& mixes);

}  // namespace weir::plan
