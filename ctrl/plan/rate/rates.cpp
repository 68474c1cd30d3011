#include "ctrl/plan/rate/rates.hpp"

#include <cmath>

#include "ctrl/plan/model/fair_share.hpp"
#include "ctrl/plan/rate/growth.hpp"
#include "ctrl/plan/rate/search.hpp"

namespace weir::plan {
namespace {

constexpr double kNegligibleShare = 1e-3;
// Work limits, in estimated nanoseconds.
constexpr double kSmallPoolWork = 0.3e9;
constexpr double kLargePoolWork = 1e9;

void keep_better(Rated& best, Rated other) {
  if (!other.jobs.empty() && other.score.beats(best.score)) best = std::move(other);
}

Rated within_limits(const Problem& problem, Pool& pool) {
  problem.say("dropping the slowest trees");
  if (pool.work() > kLargePoolWork) pool.retire_idle();
  Rated best = pool.trimmed(kMaxTrees, kNegligibleShare);
  const double wanted = wanted_floor(problem);
  if (wanted < kInfinity && best.score.floor * (1 + Score::kTie) < wanted) {
    keep_better(best, pool.trimmed(kMaxTrees, 0));
  }
  // Each tree costs memory and time to set up, so take fewer if that loses nothing.
  for (uint32_t most = 2; most < problem.options.max_trees && pool.work() < kSmallPoolWork;
       most *= 2) {
    Rated fewer = pool.trimmed(most, kNegligibleShare);
    if (!best.score.beats(fewer.score)) return fewer;
  }
  return best;
}

}  // namespace

Rated plan_rates(const Problem& problem, std::vector<TreeMix> mixes, RateBounds& bounds) {
  mixes = search_mixes(problem, std::move(mixes), bounds);
  Pool pool(problem, mixes);
  Rated best = pool.trimmed(1, 0);
  const auto is_optimal = [&] { return best.score.meets(problem, bounds); };
  if (is_optimal()) return best;
  generate_columns(problem, pool, bounds, Method::kFast);
  keep_better(best, within_limits(problem, pool));
  if (problem.options.method != Method::kExact || is_optimal()) return best;

  pool.open_all();
  generate_columns(problem, pool, bounds, Method::kExact);
  keep_better(best, within_limits(problem, pool));
  if (!is_optimal() && problem.seconds_left() > 0) {
    problem.say("choosing among the trees by integer programming");
    keep_better(best, pool.chosen(problem.seconds_left()));
  }
  return best;
}

Rated rate_mixes(const Problem& problem, const std::vector<TreeMix>& mixes) {
  return Pool(problem, mixes).trimmed(1, 0);
}

Rated share_fairly(const Problem& problem, const std::vector<TreeMix>& mixes) {
  std::vector<Load> loads;
  for (size_t job = 0; job < mixes.size(); ++job) {
    loads.push_back(problem.load_of(problem.jobs[job], mixes[job]));
  }
  const std::vector<double> rates = fair_rates(loads, problem.network.capacity());
  Rated rated{.score = Score::of(problem, rates)};
  for (size_t job = 0; job < mixes.size(); ++job) {
    JobPlan& plan = rated.jobs.emplace_back();
    for (const auto& [tree, share] : mixes[job]) {
      plan.trees.emplace_back(tree).rate_bps =
          std::round(rates[job] * share * problem.network.unit_bps());
    }
  }
  return rated;
}

}  // namespace weir::plan
