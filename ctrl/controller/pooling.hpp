// A part's memory is reserved on few switches, and the plan has the others forward each worker's
// chunks, and each worker's results back. Where workers are in step, that is more traffic than a
// shared pool causes. So the workers' own switches also sum, in whatever slots are free.
#pragma once

#include <span>
#include <vector>

#include "ctrl/controller/job_info.hpp"

namespace weir::controller {

// The switches outside the tree that are the first hop of several flows, all to one parent.
std::vector<NodeId> first_hops_in_common(const plan::Tree& shape);

// The tree in which those of them that are listed aggregate too. Its flows are in no order.
plan::Tree with_aggregators(plan::Tree shape, std::span<const NodeId> switches);

}  // namespace weir::controller
