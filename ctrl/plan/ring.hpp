// What the jobs would get from a ring allreduce, to put beside a plan.
#pragma once

#include <vector>

#include "ctrl/plan/planner.hpp"

namespace weir::plan {

struct Ring {
  double rate_bps = 0;       // 0 for a job on one host, or one whose hosts no switches join.
  double traffic_bytes = 0;  // Only the reduce-scatter, as a plan counts only the way up.
  uint32_t count = 0;        // How many rings the job is split over.
};

// Returns each job's figures, with all jobs running at once at max-min fair rates. A job is split
// over several rings, which visit its workers rack by rack on the least crowded shortest paths.
std::vector<Ring> rings(const Fabric& fabric, const std::vector<LinkId>& failed_links = {});

}  // namespace weir::plan
