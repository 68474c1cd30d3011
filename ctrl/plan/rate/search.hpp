// Local search for jobs whose shares are fixed: one tree, or a tree for each bundle of parts.
#pragma once

#include <vector>

#include "ctrl/plan/rate/bounds.hpp"

namespace weir::plan {

// Gives each job with an empty layout one tree. Then it moves trees, other than kept ones, away
// from crowded resources, and scores each move by water-filling. Parts stay within memory.
std::vector<Layout> search_layouts(const Problem& problem, std::vector<Layout> layouts,
                                   RateBounds& bounds);

}  // namespace weir::plan
