// One version of a job's plan, on the switches.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ctrl/controller/sizing.hpp"
#include "ctrl/controller/switches.hpp"
#include "dataplane/wire/weir/plan.hpp"

namespace weir::controller {

struct Deployment {
  std::shared_ptr<const JobInfo> job;
  uint32_t version = 0;
  uint64_t stamp = 0;  // Random. It tells this plan from a failed attempt of the same version.
  std::vector<CompiledTree> trees;
  bool is_whole = true;  // False if the plan was recovered with something missing.

  std::vector<plan::Tree> shapes() const;
  uint64_t memory_bytes() const;
  bool needs_ranks() const { return std::ranges::any_of(trees, &CompiledTree::needs_ranks); }
  wire::RankPlan plan_for(uint16_t rank) const;
  // Says why the job needs other trees, or nothing.
  std::string damage(const FabricState& state) const;
};

// Whether a switch's report shows that the tree cannot work. A silent switch may still be summing.
bool is_dead(const CompiledTree& tree, const FabricState& state);

// Compiles the shapes and sizes them. Throws plan::Error.
Deployment prepare(std::shared_ptr<const JobInfo> job, uint32_t version,
                   const std::vector<plan::Tree>& shapes, const FabricState& state,
                   Capacities& free, uint64_t quota_bytes);

// Installs the trees on all their switches. On any failure, it removes them again and throws.
void install(Deployment& deployment, Switches& switches, const FabricState& state);
// Removes the tree from the switches that answer. The others drop it when its lease ends.
void remove(const CompiledTree& tree, Switches& switches, const FabricState& state);
// Sets the pins again on switches that have restarted.
void restore_pins(const Deployment& deployment, Switches& switches, const FabricState& state);

}  // namespace weir::controller
