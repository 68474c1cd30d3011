// Gives every job its rates, and trees to those that have none.
#pragma once

#include "ctrl/plan/rate/pool.hpp"

namespace weir::plan {

// The highest total at the floor. A job whose mix is empty gets trees; parts may move.
Rated plan_rates(const Problem& problem, std::vector<TreeMix> mixes, RateBounds& bounds);
// The same, with the mixes as they are.
Rated rate_mixes(const Problem& problem, const std::vector<TreeMix>& mixes);
// Max-min fair rates for the mixes as they are.
Rated share_fairly(const Problem& problem, const std::vector<TreeMix>& mixes);

}  // namespace weir::plan
