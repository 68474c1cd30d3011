// The baseline: what a fabric does when nobody plans.
#pragma once

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// One tree. Each node sends each flow along a shortest path to the root that a hash picks, and
// flows are summed where they happen to meet. The job's parts are taken out of `room`.
TreeMix ecmp_mix(const Problem& problem, const Job& job, std::vector<int64_t>& room);

}  // namespace weir::plan
