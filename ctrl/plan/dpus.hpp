// To the searches a host sends one flow, so they see no gain in a DPU that has no other child. But
// each of the host's ranks sends its own copy, until something sums them.
#pragma once

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// In the problem's new trees, ends the flow of each host with several ranks at the DPU that it
// passes, if that has the memory. No link's load changes.
void sum_on_dpus(const Problem& problem, Plan& plan);

}  // namespace weir::plan
