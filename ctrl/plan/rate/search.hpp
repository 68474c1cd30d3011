// Local search for jobs whose shares are fixed: one tree, or a tree for each bundle of parts.
#pragma once

#include <vector>

#include "ctrl/plan/rate/bounds.hpp"

namespace weir::plan {

// Gives each job with an empty mix one tree. Then it moves trees, other than kept ones, away
// from crowded resources, and scores each move by water-filling. Parts stay within memory.
std::vector<TreeMix> search_mixes(const Problem& problem, std::vector<TreeMix> mixes,
                                  RateBounds& bounds);

}  // namespace weir::plan
