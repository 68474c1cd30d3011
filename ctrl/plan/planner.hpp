// The planners' one entry point.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/plan/plan.hpp"

namespace weir::plan {

inline constexpr uint32_t kDefaultTrees = 16;
inline constexpr uint32_t kMaxTrees = 60;

// With either objective, every part gets one tree whose aggregators hold it, and every tree gets a
// rate.
enum class Objective : uint8_t {
  kRate,     // The highest total rate, with every job at the floor or above.
  kTraffic,  // The fewest bytes times hops.
};

enum class Method : uint8_t {
  kFast,
  kExact,  // Integer programming, until it is done or out of time.
  kEcmp,   // The baseline for rates: one tree a job, along hashed shortest paths.
};

struct JobOptions {
  uint32_t max_trees = 0;  // 1 for a single tree; 0 for the plan's limit.
  // Memory that a byte of a part takes at an aggregator: 2 for f16 that is summed in f32.
  double memory_factor = 1;
  // Trees that must stay, from an earlier plan. They keep their flows, parts and memory, and the
  // job gets no others. Their rates are shared out anew, unless `keep_rates`.
  std::vector<Tree> kept;
  bool keep_rates = false;
  bool uses_ranks = true;  // False if its ranks cannot aggregate.
  bool uses_roots = true;  // False if the roots that it names are out, so that only ranks are left.
};

struct Options {
  Objective objective = Objective::kRate;
  Method method = Method::kFast;
  bool one_way = false;                // Flows load their links only towards the root.
  bool chain = true;                   // For kTraffic: an aggregator may send to another.
  bool uses_ranks = true;              // For kRate: jobs' own ranks aggregate too, where that pays.
  std::optional<double> min_rate_bps;  // The floor; if unset, the best one found.
  uint32_t max_trees = kDefaultTrees;  // For each job; at most kMaxTrees.
  uint64_t seed = 1;                   // Also ECMP's hash seed.
  std::chrono::duration<double> time_limit{60};  // For kExact alone.
  std::vector<LinkId> failed_links;
  std::vector<JobOptions> jobs;  // In the fabric's order; a job past its end has the defaults.
  // Gets a line about each step, on the caller's thread. It may throw to cancel the planning.
  std::function<void(const std::string&)> progress;
};

// Plans all of the fabric's jobs together, and checks the result. The same arguments give the same
// plan, unless kExact runs out of time. A host that `workers` repeats is one member. Throws Error.
Plan make_plan(const Fabric& fabric, const Options& options = {});

}  // namespace weir::plan
