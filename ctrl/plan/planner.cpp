#include "ctrl/plan/planner.hpp"

#include <map>
#include <memory>

#include "ctrl/plan/dpus.hpp"
#include "ctrl/plan/rate/ecmp.hpp"
#include "ctrl/plan/rate/rates.hpp"
#include "ctrl/plan/ring.hpp"
#include "ctrl/plan/standby.hpp"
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

// A worker with no switch of its own aggregates in a rank, and so does a root that is not named.
void mark_ranks(const Fabric& fabric, const Job& job, Tree& tree) {
  if (!job.uses_ranks) return;
  tree.in_ranks = tree.aggregators();
  std::erase_if(tree.in_ranks, [&](NodeId node) {
    const bool is_unnamed_root = node == tree.root && !job.roots.empty();
    return job.is_named(node) || (fabric.nodes[node].memory_bytes != 0 && !is_unnamed_root);
  });
  std::ranges::sort(tree.in_ranks);
}

// A plan for one choice of options, which says outright whether ranks aggregate.
class Attempt {
 public:
  Attempt(const Fabric& fabric, Options options)
      : options_(std::move(options)), problem_(fabric, options_), bounds_(problem_) {}

  const Plan& plan() const { return plan_; }
  const Options& options() const { return options_; }

  // Whether a plan could be better than `other` by this factor, in its floor or its total.
  bool may_beat(const Plan& other, double factor) {
    const double unit = problem_.network.unit_bps();
    const double floor = std::min(wanted_floor(problem_), bounds_.floor());
    return floor * unit >= other.floor_bps * factor ||
           bounds_.total(other.floor_bps / unit) * unit >= other.total_bps() * factor;
  }

  // Parts stay where `earlier` has them, if it is given.
  void solve(const Plan* earlier = nullptr) {
    const Fabric& fabric = problem_.network.fabric();
    plan_.jobs.resize(fabric.jobs.size());
    for (size_t index = 0; index < std::min(options_.jobs.size(), plan_.jobs.size()); ++index) {
      plan_.jobs[index].trees = options_.jobs[index].kept;
      if (options_.objective == Objective::kTraffic) {
        plan_.bound += traffic_bytes(fabric.jobs[index], plan_.jobs[index]);
      } else if (options_.jobs[index].keep_rates) {
        plan_.bound += plan_.jobs[index].rate_bps();
      }
    }
    if (problem_.jobs.empty()) return;
    check_floor_bound(problem_, bounds_);
    Rated rated = rate_jobs(earlier);
    check_floor(problem_, bounds_, rated);
    if (options_.objective == Objective::kRate) {
      plan_.bound += bounds_.total(rated.score.floor) * problem_.network.unit_bps();
    }
    plan_.floor_bps = options_.min_rate_bps.value_or(
        std::ranges::min(rated.jobs, {}, &JobPlan::rate_bps).rate_bps());
    for (size_t place = 0; place < rated.jobs.size(); ++place) {
      const Job& job = problem_.jobs[place];
      if (job.options.kept.empty()) merge_duplicates(rated.jobs[place]);
      for (Tree& tree : rated.jobs[place].trees) mark_ranks(fabric, job, tree);
      plan_.jobs[job.index] = std::move(rated.jobs[place]);
    }
  }

  // Returns the plan with the standby trees that fit. Where some do not, it notes a limit for that
  // job that would leave room for them.
  Plan finish(std::map<size_t, uint32_t>& lower_limits) const {
    Plan plan = plan_;
    for (const Job& job : problem_.jobs) {
      const size_t limit = job.options.max_trees;
      if (!job.options.kept.empty() || options_.method == Method::kEcmp || limit == 1) continue;
      std::vector<Tree>& trees = plan.jobs[job.index].trees;
      std::vector<Tree> standbys = standby_trees(problem_, job, trees);
      if (trees.size() + standbys.size() > limit) {
        lower_limits[job.index] = limit - std::min(standbys.size(), limit - 1);
        standbys.resize(limit - trees.size());
      }
      for (Tree& tree : standbys) {
        mark_ranks(problem_.network.fabric(), job, tree);
        trees.push_back(std::move(tree));
      }
    }
    sum_on_dpus(problem_, plan);
    return plan;
  }

  void take_plan(const Attempt& other) { plan_ = other.plan_; }

 private:
  Rated rate_jobs(const Plan* earlier) {
    std::vector<TreeMix> mixes;
    for (const Job& job : problem_.jobs) {
      const bool stays = earlier != nullptr && job.has_parts();
      mixes.push_back(mix_of(job, stays ? earlier->jobs[job.index].trees : job.options.kept));
    }
    if (options_.method == Method::kEcmp) {
      std::vector<int64_t> room = problem_.room;
      for (size_t job = 0; job < mixes.size(); ++job) {
        if (mixes[job].empty()) mixes[job] = ecmp_mix(problem_, problem_.jobs[job], room);
      }
      return share_fairly(problem_, mixes);
    }
    if (options_.objective == Objective::kTraffic) {
      plan_.bound += place_parts(problem_, mixes);
      return rate_mixes(problem_, mixes);
    }
    if (earlier == nullptr) place_parts(problem_, mixes);
    return plan_rates(problem_, std::move(mixes), bounds_);
  }

  const Options options_;
  const Problem problem_;
  RateBounds bounds_;
  Plan plan_;
};

std::unique_ptr<Attempt> solved(const Fabric& fabric, const Options& options,
                                const Plan* earlier = nullptr) {
  auto attempt = std::make_unique<Attempt>(fabric, options);
  attempt->solve(earlier);
  return attempt;
}

// The plan's total over the rings', or its slowest job over theirs if that is less and counts.
double ratio_to_rings(const Plan& plan, const std::vector<Ring>& all, const Options& options) {
  double total = 0;
  double slowest = kInfinity;
  for (const Ring& ring : all) {
    total += ring.rate_bps;
    if (ring.rate_bps > 0) slowest = std::min(slowest, ring.rate_bps);
  }
  if (total == 0) return kInfinity;
  return std::min(plan.total_bps() / total,
                  options.min_rate_bps ? kInfinity : plan.slowest_bps() / slowest);
}

// Summing takes a core from each host, so ranks do it only to catch up with rings or for a clear
// gain.
std::unique_ptr<Attempt> with_or_without_ranks(const Fabric& fabric, Options options) {
  constexpr double kLeastGain = 1.1;
  constexpr double kMostFloorLoss = 0.95;
  constexpr double kTie = 1e-5;
  std::unique_ptr<Attempt> plain;
  try {
    options.uses_ranks = false;
    plain = solved(fabric, options);
  } catch (const Error&) {
    options.uses_ranks = true;
    return solved(fabric, options);
  }
  const Plan& before = plain->plan();
  const std::vector<Ring> all = rings(fabric, options.failed_links);
  const double ratio = ratio_to_rings(before, all, options);
  const bool is_behind = ratio < 1 - kTie;

  options.uses_ranks = true;
  auto ranked = std::make_unique<Attempt>(fabric, options);
  if (!is_behind && !ranked->may_beat(before, kLeastGain)) return plain;
  try {
    ranked->solve(&before);
  } catch (const Error&) {
    return plain;  // It has missed a floor that the first plan meets.
  }
  const Plan& after = ranked->plan();
  const bool pays = (is_behind && ratio_to_rings(after, all, options) > ratio + kTie) ||
                    after.floor_bps > before.floor_bps * kLeastGain ||
                    (after.total_bps() > before.total_bps() * kLeastGain &&
                     after.floor_bps >= before.floor_bps * kMostFloorLoss);
  return std::move(pays ? ranked : plain);
}

std::unique_ptr<Attempt> best_attempt(const Fabric& fabric, Options options) {
  bool has_ranks = false;
  for (size_t index = 0; index < fabric.jobs.size(); ++index) {
    has_ranks |= may_use_ranks(fabric, options, index);
  }
  options.uses_ranks = has_ranks;
  if (!has_ranks) return solved(fabric, options);
  if (options.method == Method::kFast) return with_or_without_ranks(fabric, options);
  // The fast method chooses, so that the exact one has all of its time for that choice.
  Options fast = options;
  fast.method = Method::kFast;
  try {
    options.uses_ranks = with_or_without_ranks(fabric, fast)->options().uses_ranks;
  } catch (const Error&) {
    options.uses_ranks = true;  // The exact method may yet meet the floor.
  }
  return solved(fabric, options);
}

// Plans again if some job has no room left for its standby trees.
Plan with_standby_trees(const Fabric& fabric, Attempt& attempt) {
  std::map<size_t, uint32_t> lower_limits;
  Plan plan = attempt.finish(lower_limits);
  if (lower_limits.empty()) return plan;
  Options fewer = attempt.options();
  fewer.jobs.resize(fabric.jobs.size());
  for (const auto& [index, limit] : lower_limits) fewer.jobs[index].max_trees = limit;
  try {
    attempt.take_plan(*solved(fabric, fewer));
  } catch (const Error&) {
    return plan;  // The floor or the parts need all those trees.
  }
  return attempt.finish(lower_limits);
}

}  // namespace

Plan make_plan(const Fabric& fabric, const Options& options) {
  check_options(options);
  Plan plan = with_standby_trees(fabric, *best_attempt(fabric, options));
  validate(fabric, options, plan);
  return plan;
}

}  // namespace weir::plan
