// How good a set of rates is: first by its floor, then by its total.
#pragma once

#include <string>
#include <vector>

#include "ctrl/plan/rate/bounds.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {

// Infinite if the planner is to find the best.
inline double wanted_floor(const Problem& problem) {
  return problem.options.min_rate_bps.value_or(kInfinity) / problem.network.unit_bps();
}

// Whether the planner chooses how the job's data is shared among its trees.
inline bool takes_shares(const Job& job) {
  return job.options.kept.empty() && !job.has_parts() && job.options.max_trees > 1;
}

struct Score {
  static constexpr double kTie = 2e-7;

  static Score of(const Problem& problem, const std::vector<double>& rates) {
    Score score{.floor = wanted_floor(problem)};
    for (const double rate : rates) {
      score.floor = std::min(score.floor, rate);
      score.total += rate;
    }
    return score;
  }

  bool beats(const Score& other) const {
    if (floor > other.floor * (1 + kTie)) return true;
    return floor * (1 + kTie) >= other.floor && total > other.total * (1 + kTie);
  }

  bool meets(const Problem& problem, RateBounds& bounds) const {
    return floor * (1 + kTie) >= std::min(wanted_floor(problem), bounds.floor()) &&
           total * (1 + kTie) >= bounds.total(floor);
  }

  std::string text(const Problem& problem) const {
    const double unit = problem.network.unit_bps();
    return fmt::format("floor {}, total {}", rate_text(floor * unit), rate_text(total * unit));
  }

  double floor = 0;  // Capped at the wanted floor.
  double total = 0;
};

}  // namespace weir::plan
