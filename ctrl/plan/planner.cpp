#include "ctrl/plan/planner.hpp"

#include "ctrl/plan/dpus.hpp"
#include "ctrl/plan/rate/ecmp.hpp"
#include "ctrl/plan/rate/rates.hpp"
#include "ctrl/plan/traffic/parts.hpp"
#include "ctrl/plan/validate.hpp"

namespace weir::plan {
namespace {

void check_options(const Options& options) {
  if (options.method == Method::kEcmp && options.objective != Objective::kRate) {
    throw Error("ECMP is a baseline for the rate objective alone");
  }
  if (!(options.min_rate_bps.value_or(0) >= 0)) throw Error("the floor is negative");
  if (!(options.time_limit.count() > 0)) throw Error("the time limit must be more than 0");
}

void check_floor_bound(const Problem& problem, const RateBounds& bounds) {
  const double wanted = wanted_floor(problem);
  if (wanted == kInfinity || wanted <= bounds.floor() * (1 + Score::kTie)) return;
  throw Error(fmt::format("a floor of {} is impossible: {}",
                          rate_text(*problem.options.min_rate_bps), bounds.explain_floor()));
}

void check_floor(const Problem& problem, const RateBounds& bounds, const Rated& rated) {
  const double wanted = wanted_floor(problem);
  if (wanted == kInfinity || rated.score.floor * (1 + Score::kTie) >= wanted) return;
  check_floor_bound(problem, bounds);  // The search may have tightened the bound.
  const auto slowest = std::ranges::min_element(rated.jobs, {}, &JobPlan::rate_bps);
  throw Error(fmt::format("found no plan with a floor of {}: in the best, job '{}' gets {}",
                          rate_text(*problem.options.min_rate_bps),
                          problem.jobs[slowest - rated.jobs.begin()].spec->name,
                          rate_text(slowest->rate_bps())));
}

// Merges the trees that a search has made identical.
void merge_duplicates(JobPlan& plan) {
  std::vector<Tree> merged;
  for (Tree& tree : plan.trees) {
    const auto twin = std::ranges::find_if(merged, [&](const Tree& other) {
      return other.root == tree.root && other.flows == tree.flows;
    });
    if (twin == merged.end()) {
      merged.push_back(std::move(tree));
      continue;
    }
    twin->rate_bps += tree.rate_bps;
    twin->parts.insert(twin->parts.end(), tree.parts.begin(), tree.parts.end());
    std::ranges::sort(twin->parts);
  }
  plan.trees = std::move(merged);
}

// Plans the problem's jobs into `plan`, and adds their part of the bound.
void solve(const Problem& problem, Plan& plan) {
  const Options& options = problem.options;
  RateBounds bounds(problem);
  check_floor_bound(problem, bounds);
  std::vector<TreeMix> mixes;
  for (const Job& job : problem.jobs) mixes.push_back(problem.kept_mix(job));

  Rated rated;
  if (options.method == Method::kEcmp) {
    std::vector<int64_t> room = problem.room;
    for (size_t job = 0; job < mixes.size(); ++job) {
      if (mixes[job].empty()) mixes[job] = ecmp_mix(problem, problem.jobs[job], room);
    }
    rated = share_fairly(problem, mixes);
  } else if (options.objective == Objective::kTraffic) {
    plan.bound += place_parts(problem, mixes);
    rated = rate_mixes(problem, mixes);
  } else {
    place_parts(problem, mixes);
    rated = plan_rates(problem, std::move(mixes), bounds);
  }
  check_floor(problem, bounds, rated);
  if (options.objective == Objective::kRate) {
    plan.bound += bounds.total(rated.score.floor) * problem.network.unit_bps();
  }
  plan.floor_bps = options.min_rate_bps.value_or(
      std::ranges::min(rated.jobs, {}, &JobPlan::rate_bps).rate_bps());
  for (size_t place = 0; place < rated.jobs.size(); ++place) {
    const Job& job = problem.jobs[place];
    if (job.options.kept.empty()) merge_duplicates(rated.jobs[place]);
    plan.jobs[job.index] = std::move(rated.jobs[place]);
  }
}

}  // namespace

Plan make_plan(const Fabric& fabric, const Options& options) {
  check_options(options);
  const Problem problem(fabric, options);
  Plan plan{.jobs = std::vector<JobPlan>(fabric.jobs.size())};
  for (size_t index = 0; index < std::min(options.jobs.size(), plan.jobs.size()); ++index) {
    plan.jobs[index].trees = options.jobs[index].kept;
    if (options.objective == Objective::kTraffic) {
      plan.bound += traffic_bytes(fabric.jobs[index], plan.jobs[index]);
    } else if (options.jobs[index].keep_rates) {
      plan.bound += plan.jobs[index].rate_bps();
    }
  }
  if (!problem.jobs.empty()) solve(problem, plan);
  sum_on_dpus(problem, plan);
  validate(fabric, options, plan);
  return plan;
}

}  // namespace weir::plan
