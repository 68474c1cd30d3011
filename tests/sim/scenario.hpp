// A cluster and jobs made up from a seed, and what a test expects of them.
#pragma once

#include <functional>
#include <string>

#include "tests/sim/cluster.hpp"
#include "tests/sim/topology.hpp"

namespace weir::sim {

// Runs `test` for `usual_count` seeds, or for those in WEIR_SIM_SEEDS=FIRST[-LAST]. It stops at the
// first that fails and prints it, also after a crash.
void for_each_seed(uint64_t usual_count, const std::function<void(Random)>& test);

class Scenario {
 public:
  static constexpr uint16_t kMostRanks = 9;

  struct Options {
    uint16_t least_world = 1;
    std::function<void(SwitchModel&)> adjust_switch;
    uint32_t switches = 0;      // Or up to three.
    bool is_calm = false;       // Packets are seldom lost, and never wait long.
    bool hosts_refuse = false;  // Kernels answer for the ports of dead processes.
  };

  explicit Scenario(Random seeded) : Scenario(seeded, Options()) {}
  Scenario(Random seeded, const Options& options);

  // At least two calls, on ranks that each have habits of their own.
  JobPlan random_job(const std::string& name);
  JobPlan with_habits(const std::string& name, Workload workload);
  Link& uplink(Node node) { return cluster.network().first_link(node, star.hub); }
  Link& downlink(Node node) { return cluster.network().first_link(star.hub, node); }

  Random random;
  Cluster cluster;
  const Star star;
  const uint32_t chunk_bytes;
  const Duration lease;
  const Duration timeout;

 private:
  const uint16_t least_world_;
  const bool hosts_refuse_;
};

void expect_success(const Ranks& ranks);
// The reason must contain a match for the regular expression.
void expect_failure(const Ranks& ranks, const std::vector<wire::Cause>& causes,
                    const std::string& reason, Time deadline);

Ranks without(Ranks ranks, size_t index);

}  // namespace weir::sim
