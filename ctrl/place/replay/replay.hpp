// A trace, played through real agents in virtual time.
#pragma once

#include "ctrl/place/replay/lockstep.hpp"
#include "ctrl/place/replay/trace.hpp"

namespace weir::place {

struct Scenario {
  Policy policy = Policy::kPacking;
  Weights weights = Weights::kBoth;
  uint64_t seed = 1;
  // The share of all GPUs, or of all CPUs if that is more, that arriving jobs would keep busy at
  // full speed. None to use the trace's own arrivals.
  std::optional<double> load;
  double min_share = 0;  // Passed to floor_for().
  uint64_t memory_bytes = 0;
};

struct JobResult {
  double arrival_seconds = 0;
  double start_seconds = 0;
  double end_seconds = 0;
  uint32_t failures = 0;
  Placement placement;  // Has no shares if the job never ran.
  std::string problem;  // Why it never ran.

  bool has_run() const { return !placement.shares.empty(); }
};

// The times cover only the jobs that ran.
struct Summary {
  double completed = 0;
  double unplaced = 0;
  double mean_completion_seconds = 0;  // From arrival to end.
  double p95_completion_seconds = 0;
  double mean_wait_seconds = 0;
  double p95_wait_seconds = 0;
  double slowdown = 0;  // The time that jobs ran, over the time that the trace gives them.
  double failed_allocations = 0;
  double mean_hosts = 0;
  // Traffic over capacity, until the last arrival; or to the end, if all jobs arrive at once.
  double host_link_use = 0;
  double uplink_use = 0;
  double busiest_link_use = 0;
  double bid_messages = 0;
  double reading_messages = 0;
  double lease_messages = 0;
};

struct Outcome {
  Scenario scenario;
  std::vector<JobResult> results;  // In the trace's order.
  Summary summary;
};

// The same seed gives every policy the same arrivals. Throws Error if it would take decades.
Outcome replay(const Cluster& cluster, const Trace& trace, const Scenario& scenario);

}  // namespace weir::place
