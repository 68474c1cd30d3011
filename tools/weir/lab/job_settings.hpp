// What a job's ranks are told when there is no controller.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/weir/lab/layout.hpp"

namespace weir::lab {

// The addresses of the job's roots. Without roots: on each rail that has all its workers, the
// aggregator nearest to them, a switch if there is one. Throws if a worker cannot reach a root.
std::vector<wire::Ipv4> aggregators(const Layout& layout, const Fabric::Job& job);

// For each rank, the variables that libweir and torch.distributed read.
std::vector<std::map<std::string, std::string>> rank_environments(const Layout& layout,
                                                                  const Fabric::Job& job);

}  // namespace weir::lab
