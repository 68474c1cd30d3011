// A few shallow trees that together load every host, or every rack, exactly as a ring does.
#pragma once

#include <vector>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// One tree over groups of workers. Each group has one parent, but for the root's.
struct Quotas {
  std::vector<uint32_t> group_of;  // In the order of the job's workers.
  std::vector<uint32_t> children;  // How many groups send to each. The root's gets one more.
  double share = 0;
};

enum class Grouping : uint8_t { kByHost, kByRack };

// Returns nothing if the job has too few groups to need them, or may have too few trees.
std::vector<Quotas> even_quotas(const Network& network, const Job& job, Grouping grouping);

}  // namespace weir::plan
