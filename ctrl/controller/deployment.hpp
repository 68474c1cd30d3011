// One version of a job's plan, on the switches.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ctrl/controller/sizing.hpp"
#include "ctrl/controller/switches.hpp"
#include "dataplane/wire/weir/plan.hpp"

namespace weir::controller {

struct Deployment {
  std::shared_ptr<const Job> job;
  uint32_t version = 0;
  uint64_t stamp = 0;  // Random: an attempt that failed may have had the same version.
  std::vector<LaidTree> trees;
  bool is_whole = true;  // False if it was recovered with something missing.

  std::vector<plan::Tree> shapes() const;
  uint64_t memory_bytes() const;
  wire::RankPlan plan_for(uint16_t rank) const;
  // Why the job needs other trees, or nothing.
  std::string damage(const Survey& survey) const;
};

// A switch has said that the tree cannot work. A silent one may well go on summing.
bool is_dead(const LaidTree& tree, const Survey& survey);

// Lays the shapes out and sizes them. Throws plan::Error.
Deployment prepare(std::shared_ptr<const Job> job, uint32_t version,
                   const std::vector<plan::Tree>& shapes, const Survey& survey, Rooms& rooms,
                   uint64_t quota_bytes);

// On all switches, or it takes back what it did and throws.
void install(Deployment& deployment, Switches& switches, const Survey& survey);
// As far as the switches answer. What is left goes when its lease ends.
void remove(const LaidTree& tree, Switches& switches, const Survey& survey);
// For switches that have restarted.
void restore_pins(const Deployment& deployment, Switches& switches, const Survey& survey);

}  // namespace weir::controller
