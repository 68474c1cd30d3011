#pragma once

#include <gmock/gmock.h>

#include <string>

#include "ctrl/plan/planner.hpp"
#include "dataplane/base/random.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {

inline constexpr double kGbit = 1e9;

// Writes a fabric file, and reads it as the product does.
class FabricText {
 public:
  FabricText& node(const std::string& name, const std::string& keys) {
    nodes_ += fmt::format("  {}: {{role: {}}}\n", name, keys);
    return *this;
  }
  FabricText& link(const std::string& one, const std::string& other, uint32_t gbit = 100) {
    links_ += fmt::format("  - {{ends: [{}, {}], rate: {}Gbit}}\n", one, other, gbit);
    return *this;
  }
  // Hosts h<first> and on, each linked to `rack`.
  FabricText& hosts(const std::string& rack, int first, int count, const std::string& keys = "") {
    for (int number = first; number < first + count; ++number) {
      node(fmt::format("h{}", number), "host" + keys).link(fmt::format("h{}", number), rack);
    }
    return *this;
  }
  Fabric with_jobs(const std::string& jobs) const {
    return config::parse_fabric(
        "test", fmt::format("version: 1\nnodes:\n{}links:\n{}jobs: {{{}}}", nodes_, links_, jobs));
  }

 private:
  std::string nodes_, links_;
};

// Three leaves of three hosts, and two spines, with random rates and limits.
inline FabricText random_leaf_spine(Random& random) {
  FabricText text;
  for (const char* name : {"leaf0", "leaf1", "leaf2", "spine0", "spine1"}) {
    // Draw these in separate statements, since compilers evaluate arguments in different orders.
    std::string limits = fmt::format(", memory: {}MB", 10 + random.below(30));
    limits += fmt::format(", aggregate_rate: {}Gbit", 20 + random.below(100));
    text.node(name, "switch" + (random.chance(0.7) ? limits : ""));
  }
  for (int leaf = 0; leaf < 3; ++leaf) {
    text.hosts(fmt::format("leaf{}", leaf), 3 * leaf, 3);
    for (const char* spine : {"spine0", "spine1"}) {
      text.link(fmt::format("leaf{}", leaf), spine, 10 + random.below(90));
    }
  }
  return text;
}

inline std::string refusal(const Fabric& fabric, const Options& options = {}) {
  try {
    make_plan(fabric, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "planned";
}

}  // namespace weir::plan
