#include "ctrl/plan/rate/rates.hpp"

#include <cmath>

#include "ctrl/plan/model/fair_share.hpp"
#include "ctrl/plan/rate/growth.hpp"
#include "ctrl/plan/rate/packing.hpp"
#include "ctrl/plan/rate/search.hpp"
#include "ctrl/plan/rate/spread.hpp"
#include "ctrl/plan/ring.hpp"

namespace weir::plan {
namespace {

constexpr double kNegligibleShare = 1e-3;
// Work limits, in estimated nanoseconds.
constexpr double kSmallPoolWork = 0.3e9;
constexpr double kLargePoolWork = 1e9;
// The most flows in all trees of the spread mixes that a linear program is still quick to share
// out.
constexpr size_t kMostPooledFlows = 20'000;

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

bool suits_a_pool(const std::vector<TreeMix>& mixes) {
  size_t flows = 0;
  for (const TreeMix& mix : mixes) {
    for (const WeightedTree& weighted : mix) flows += weighted.tree.flows.size();
  }
  return flows <= kMostPooledFlows;
}

// A pool takes a mix as one tree, so each tree of a spread mix has to come alone.
std::vector<TreeMix> first_trees(const Problem& problem, std::vector<TreeMix> mixes) {
  for (size_t job = 0; job < mixes.size(); ++job) {
    if (takes_shares(problem.jobs[job])) mixes[job] = {{mixes[job][0].tree}};
  }
  return mixes;
}

void add_each_tree(const Problem& problem, const std::vector<TreeMix>& mixes, Pool& pool) {
  for (uint32_t job = 0; job < mixes.size(); ++job) {
    if (!problem.jobs[job].options.kept.empty() || problem.jobs[job].has_parts()) continue;
    for (const WeightedTree& weighted : mixes[job]) pool.add(job, {{weighted.tree}});
  }
}

void grow_pool(const Problem& problem, Pool& pool, RateBounds& bounds, Method method, Rated& best) {
  if (best.score.meets(problem, bounds)) return;
  pool.open_all();
  generate_columns(problem, pool, bounds, method);
  keep_better(best, within_limits(problem, pool));
}

void finish_exactly(const Problem& problem, Pool& pool, RateBounds& bounds, Rated& best) {
  if (problem.options.method != Method::kExact) return;
  grow_pool(problem, pool, bounds, Method::kExact, best);
  if (!best.score.meets(problem, bounds) && problem.seconds_left() > 0) {
    problem.say("choosing among the trees by integer programming");
    keep_better(best, pool.chosen(problem.seconds_left()));
  }
}

// Where rings would do better, it looks for trees that fit at the rings' rates.
void match_rings(const Problem& problem, Rated& best) {
  const std::vector<Ring> all = rings(problem.network.fabric(), problem.options.failed_links);
  const double unit = problem.network.unit_bps();
  std::vector<TreeMix> mixes;
  std::vector<double> rates;
  for (const Job& job : problem.jobs) {
    const JobPlan& plan = best.jobs[mixes.size()];
    const double of_ring = all[job.index].rate_bps / unit;
    if (job.uses_ranks && of_ring == 0) return;
    const double wanted = of_ring == 0 ? best.score.floor : of_ring;
    rates.push_back(job.uses_ranks ? wanted : std::min(wanted, plan.rate_bps() / unit));
    mixes.push_back(mix_of(job, plan.trees));
  }
  if (!Score::of(problem, rates).beats(best.score)) return;
  problem.say("packing trees at the rings' rates");
  for (const uint32_t splits : {1U, std::ranges::max(all, {}, &Ring::count).count}) {
    if (const auto packed = pack_trees(problem, mixes, rates, splits))
      return keep_better(best, rate_mixes(problem, *packed));
  }
}

// Every worker is a site, which makes the local search too slow, so spread mixes are the start.
Rated plan_with_ranks(const Problem& problem, std::vector<TreeMix> mixes, RateBounds& bounds) {
  mixes = spread_mixes(problem, std::move(mixes));
  Rated spread = share_fairly(problem, mixes);
  if (!suits_a_pool(mixes)) {
    match_rings(problem, spread);
    return spread;
  }
  Pool pool(problem, first_trees(problem, mixes));
  add_each_tree(problem, mixes, pool);
  Rated best = within_limits(problem, pool);
  keep_better(best, std::move(spread));
  grow_pool(problem, pool, bounds, Method::kFast, best);
  match_rings(problem, best);
  finish_exactly(problem, pool, bounds, best);
  return best;
}

}  // namespace

Rated plan_rates(const Problem& problem, std::vector<TreeMix> mixes, RateBounds& bounds) {
  if (problem.options.uses_ranks) return plan_with_ranks(problem, std::move(mixes), bounds);
  mixes = search_mixes(problem, std::move(mixes), bounds);
  Pool pool(problem, mixes);
  Rated best = pool.trimmed(1, 0);
  grow_pool(problem, pool, bounds, Method::kFast, best);
  if (!best.score.meets(problem, bounds) && !problem.network.one_way() &&
      std::ranges::any_of(problem.jobs, takes_shares)) {
    mixes = spread_mixes(problem, std::move(mixes));
    keep_better(best, share_fairly(problem, mixes));
    if (suits_a_pool(mixes)) {
      add_each_tree(problem, mixes, pool);
      keep_better(best, within_limits(problem, pool));
    }
  }
  finish_exactly(problem, pool, bounds, best);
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
