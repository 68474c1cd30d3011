// The rules that every plan must keep. The checks share no arithmetic with the planners.
#pragma once

#include "ctrl/plan/planner.hpp"

namespace weir::plan {

class Network;
struct Job;

// Each throws Error, naming the first rule that is broken.
void validate(const Fabric& fabric, const Options& options, const Plan& plan);
void check_trees(const Network& network, const Job& job, const std::vector<Tree>& trees);

}  // namespace weir::plan
