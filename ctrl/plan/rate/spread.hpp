// Spreads each job over several trees by descent on a smooth cost of congestion. It needs no linear
// program, so it also serves fabrics that are too large for one.
#pragma once

#include <vector>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// Returns new mixes for the jobs that have neither parts nor kept trees. Links must be loaded both
// ways.
std::vector<TreeMix> spread_mixes(const Problem& problem, std::vector<TreeMix> mixes);

}  // namespace weir::plan
