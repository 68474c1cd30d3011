// Gives every job its rates, and trees to those that have none.
#pragma once

#include "ctrl/plan/rate/pool.hpp"

namespace weir::plan {

// The highest total at the floor. A job whose layout is empty gets trees; parts may move.
Rated plan_rates(const Problem& problem, std::vector<Layout> layouts, RateBounds& bounds);
// The same, with the layouts as they are.
Rated rate_layouts(const Problem& problem, const std::vector<Layout>& layouts);
// Max-min fair rates for the layouts as they are.
Rated share_fairly(const Problem& problem, const std::vector<Layout>& layouts);

}  // namespace weir::plan
