// The searches model a host as one flow, so they see no gain in a DPU with a single child. In fact
// each rank of the host sends its own copy, so this pass makes the DPU sum them.
#pragma once

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// In the problem's new trees, ends the flow of each host with several ranks at the DPU that it
// passes, if that has the memory. No link's load changes.
void sum_on_dpus(const Problem& problem, Plan& plan);

}  // namespace weir::plan
