// What the jobs would get from a ring allreduce, to put beside a plan.
#pragma once

#include <vector>

#include "ctrl/plan/planner.hpp"

namespace weir::plan {

struct Ring {
  double rate_bps = 0;       // 0 for a job on one host, or one whose hosts no switches join.
  double traffic_bytes = 0;  // Of the reducing half, as a plan's traffic counts only the way up.
};

// By job, with all running at once at max-min fair rates. Each visits its workers rack by rack, and
// is split over several rings, which take the least crowded of the shortest paths.
std::vector<Ring> rings(const Fabric& fabric, const std::vector<LinkId>& failed_links = {});

}  // namespace weir::plan
