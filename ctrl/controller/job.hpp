// What is settled about a job once all its ranks have joined.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ctrl/plan/plan.hpp"

namespace weir::controller {

using config::Fabric;
using plan::LinkId;
using plan::NodeId;

using Log = std::function<void(std::string_view line)>;

struct Job {
  uint64_t key = 0;  // Random. It names this run of the job, across a controller's restarts too.
  std::string tenant;
  Fabric::Job spec;              // With the hosts that the ranks really joined from.
  std::vector<uint64_t> nonces;  // By rank.
  uint32_t chunk_bytes = 0;
  bool reproducible = false;

  bool reserves_parts() const { return !spec.part_bytes.empty() && !spec.shares_memory; }
};

}  // namespace weir::controller
