// A plan in the forms that `weir plan` prints.
#pragma once

#include <string>

#include "ctrl/plan/planner.hpp"

namespace weir::plan {

std::string as_text(const Fabric& fabric, const Options& options, const Plan& plan);
std::string as_json(const Fabric& fabric, const Options& options, const Plan& plan);
// A Graphviz drawing, with a box for each tree.
std::string as_dot(const Fabric& fabric, const Plan& plan);

}  // namespace weir::plan
