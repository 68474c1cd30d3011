// What is known of a job once all its ranks have joined.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ctrl/plan/plan.hpp"
#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/tree_params.hpp"

namespace weir::controller {

using config::Fabric;
using plan::LinkId;
using plan::NodeId;

inline constexpr Duration kLease = std::chrono::seconds(10);

using Log = std::function<void(std::string_view line)>;

struct JobInfo {
  // What the ranks agreed on. Its key names this run of the job, also across a controller's
  // restarts. Each tree adds its own key, first sequence number, window and lanes.
  wire::TreeParams params;
  std::string tenant;
  Fabric::Job spec;                        // Its workers are the hosts that the ranks joined from.
  std::vector<uint64_t> nonces;            // By rank.
  std::vector<uint16_t> aggregator_ports;  // By rank. Empty unless plans may aggregate in them.

  bool reserves_parts() const { return !spec.part_bytes.empty() && !spec.shares_memory; }
};

}  // namespace weir::controller
