// Trees that let a job outlive any one switch.
#pragma once

#include <vector>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// Returns trees with no rate, such that for each switch that all of `trees` need, and that the job
// could do without, one of them avoids it. If all of `trees` aggregate in ranks, which a firewall
// may prevent, one does not.
std::vector<Tree> standby_trees(const Problem& problem, const Job& job, std::vector<Tree> trees);

}  // namespace weir::plan
