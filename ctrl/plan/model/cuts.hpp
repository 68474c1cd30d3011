// Cuts that trees must cross: around each host, each rack, each pod and so on up. No link is on
// two of them, and what crosses them bounds both rates and traffic.
#pragma once

#include <vector>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

struct Cut {
  // The fewest flows of any of the job's trees: outward, inward, and both together.
  struct Crossing {
    uint32_t job;
    uint32_t out, in, both;
  };

  NodeId top = 0;  // The highest node inside, which names the cut in messages.
  double out_capacity = 0;
  double in_capacity = 0;
  std::vector<Crossing> crossings;
};

std::vector<Cut> find_cuts(const Problem& problem);

}  // namespace weir::plan
