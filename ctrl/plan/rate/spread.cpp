#include "ctrl/plan/rate/spread.hpp"

#include <cmath>
#include <deque>

#include "ctrl/plan/model/fair_share.hpp"
#include "ctrl/plan/rate/pricing.hpp"
#include "ctrl/plan/rate/score.hpp"
#include "ctrl/plan/rate/subgraph.hpp"

namespace weir::plan {
namespace {

// More would balance finer, but a job needs room for standby trees too.
constexpr uint32_t kMostSpreadTrees = 12;
constexpr uint32_t kSpreadTreesAtScale = 8;
constexpr size_t kLeastSweeps = 3, kUsualSweeps = 30, kMostSweeps = 200;
// In estimated nanoseconds: what any problem may take, and what a large one may.
constexpr double kFreeSweepWork = 0.1e9, kMostSweepWork = 8e9;
constexpr size_t kShiftsPerSweep = 4;
// A whole new tree seldom beats the old one of a large job, so parts of that are grown again too.
constexpr size_t kWorkersPerRepair = 8, kMostRepairs = 16;

// A resource costs exp(steepness * (utilisation - 1)). It grows steeper from sweep to sweep.
constexpr double kFirstSteepness = 10, kLastSteepness = 200;
constexpr double kMostExponent = 200;
// A job that is faster than the slowest asks for this much of its rate, and so gives way.
constexpr double kDemandOfTheFaster = 0.93;
constexpr double kLeastRegrownShare = 0.02;
constexpr double kLeastKeptShare = 5e-4;

class Spreader {
 public:
  Spreader(const Problem& problem, std::vector<TreeMix> mixes)
      : problem_(problem),
        random_{problem.options.seed},
        mixes_(std::move(mixes)),
        used_(problem.network.capacity().size()),
        cost_(used_.size()),
        slope_(used_.size()) {
    for (size_t index = 0; index < mixes_.size(); ++index) {
      const Job& job = problem.jobs[index];
      if (!job.options.kept.empty() || job.has_parts() || job.workers.size() < 2) continue;
      tree_work_ += members_.emplace_back(Member{index, Subgraph(problem, job)}).graph.grow_work();
    }
  }

  std::vector<TreeMix> run() {
    const bool is_large = tree_work_ * kMostSpreadTrees * kUsualSweeps > kMostSweepWork;
    const uint32_t trees = is_large ? kSpreadTreesAtScale : kMostSpreadTrees;
    const auto affordable = [&](double work, size_t least, size_t most) {
      return static_cast<size_t>(std::clamp<double>(work / (tree_work_ * trees + 1), least, most));
    };
    const size_t sweeps = affordable(
        kFreeSweepWork, affordable(kMostSweepWork, kLeastSweeps, kUsualSweeps), kMostSweeps);
    plant(trees);
    for (size_t sweep = 0; sweep < sweeps; ++sweep) {
      const double done = static_cast<double>(sweep) / static_cast<double>(sweeps - 1);
      const Score score =
          reprice(kFirstSteepness * std::pow(kLastSteepness / kFirstSteepness, done));
      problem_.say(fmt::format("spread {}/{}: {}", sweep + 1, sweeps, score.text(problem_)));
      for (Member& member : members_) {
        for (Part& part : member.parts) regrow(member, part);
      }
      for (size_t pass = 0; pass < kShiftsPerSweep; ++pass) {
        for (Member& member : members_) shift_shares(member);
      }
    }
    reprice(kLastSteepness);
    for (Member& member : members_) {
      for (const Grouping grouping : {Grouping::kByHost, Grouping::kByRack})
        try_even_trees(member, grouping);
      mixes_[member.job] = mix_from(member);
    }
    return std::move(mixes_);
  }

 private:
  struct Part {
    Sketch sketch;
    double share;
  };
  // A job whose trees may change.
  struct Member {
    size_t job;
    Subgraph graph;
    double demand = 1;
    std::vector<Part> parts;
  };

  // Grows the first trees, with all jobs at the rate of the fastest link and at gentle costs.
  void plant(uint32_t trees) {
    const std::vector<double>& capacity = problem_.network.capacity();
    for (Resource resource = 0; resource < used_.size(); ++resource) {
      slope_[resource] = 1 / std::max(capacity[resource], 1e-3);
      cost_[resource] = 1;
    }
    std::vector<bool> has_trees(mixes_.size());
    for (Member& member : members_) {
      const uint32_t count = std::min(trees, problem_.jobs[member.job].options.max_trees);
      for (uint32_t tree = 0; tree < count; ++tree) {
        if (auto sketch = member.graph.grow(flow_costs(member, 1.0 / count), growth_, random_)) {
          add(member, sketch->load, 1.0 / count);
          member.parts.push_back({std::move(*sketch), 0});
        }
      }
      for (Part& part : member.parts) part.share = 1 / static_cast<double>(member.parts.size());
      has_trees[member.job] = !member.parts.empty();
    }
    // Some workers may reach the others only through hosts.
    const Prices hops(capacity.size(), 1);
    for (size_t index = 0; index < mixes_.size(); ++index) {
      const Job& job = problem_.jobs[index];
      if (!has_trees[index] && mixes_[index].empty())
        mixes_[index] = {{first_tree(problem_.network, job, problem_.roles(job), hops, random_)}};
      loads_.push_back(has_trees[index] ? Load{} : problem_.load_of(job, mixes_[index]));
    }
  }

  // Sets each job's demand from the max-min fair rates, and returns their score.
  Score reprice(double steepness) {
    for (const Member& member : members_) {
      if (member.parts.empty()) continue;
      Load uses;
      for (const auto& [sketch, share] : member.parts) {
        for (const Use& use : sketch.load) {
          if (share > 0)
            uses.push_back({member.graph.resources()[use.resource], use.times * share});
        }
      }
      loads_[member.job] = combined(std::move(uses));
    }
    const std::vector<double>& capacity = problem_.network.capacity();
    const std::vector<double> rates = fair_rates(loads_, capacity);
    const double floor = std::ranges::min(rates);
    const auto demand = [&](size_t job) {
      return std::max(floor, kDemandOfTheFaster * rates[job]);
    };
    for (Member& member : members_) member.demand = std::max(demand(member.job), 1e-9);
    std::ranges::fill(used_, 0);
    for (size_t job = 0; job < loads_.size(); ++job) {
      for (const Use& use : loads_[job]) used_[use.resource] += use.times * demand(job);
    }
    steepness_ = steepness;
    for (Resource resource = 0; resource < used_.size(); ++resource) {
      slope_[resource] = steepness / std::max(capacity[resource], 1e-9);
      update_cost(resource);
    }
    return Score::of(problem_, rates);
  }

  static double bounded_exp(double exponent) { return std::exp(std::min(exponent, kMostExponent)); }

  double exponent(Resource resource) const {
    return slope_[resource] * used_[resource] - steepness_;
  }
  void update_cost(Resource resource) { cost_[resource] = bounded_exp(exponent(resource)); }

  void add(const Member& member, const Load& load, double share) {
    for (const Use& use : load) {
      const Resource resource = member.graph.resources()[use.resource];
      used_[resource] += use.times * share * member.demand;
      update_cost(resource);
    }
  }

  // What one flow with this share of the job costs on each of its resources. Sets `growth_` too.
  Prices flow_costs(const Member& member, double share) {
    const std::vector<Resource>& resources = member.graph.resources();
    Prices costs(resources.size());
    growth_.resize(resources.size());
    for (size_t index = 0; index < resources.size(); ++index) {
      const Resource resource = resources[index];
      const double rise = slope_[resource] * share * member.demand;
      growth_[index] = bounded_exp(rise);
      costs[index] = rise < kMostExponent ? cost_[resource] * (growth_[index] - 1)
                                          : bounded_exp(exponent(resource) + rise);
    }
    return costs;
  }

  void regrow(Member& member, Part& part) {
    add(member, part.sketch.load, -part.share);
    const Prices costs = flow_costs(member, std::max(part.share, kLeastRegrownShare));
    const auto cost_of_adding = [&](const Load& load) {
      double sum = 0;
      for (const Use& use : load) {
        double flow = costs[use.resource];
        for (auto left = static_cast<uint32_t>(use.times); left > 0; --left) {
          sum += flow + Subgraph::kHopCost;
          flow *= growth_[use.resource];
        }
      }
      return sum;
    };
    const auto take_if_cheaper = [&](std::optional<Sketch> sketch) {
      if (sketch && cost_of_adding(sketch->load) < cost_of_adding(part.sketch.load))
        part.sketch = std::move(*sketch);
    };
    take_if_cheaper(member.graph.grow(costs, growth_, random_));
    const size_t repairs = problem_.jobs[member.job].workers.size() / kWorkersPerRepair;
    for (size_t left = std::min(repairs, kMostRepairs); left > 0; --left) {
      take_if_cheaper(member.graph.grow(costs, growth_, random_, part.sketch));
    }
    add(member, part.sketch.load, part.share);
  }

  // Descent leaves a job of N hosts up to 1 / N short of a ring, since no single change closes
  // that.
  void try_even_trees(Member& member, Grouping grouping) {
    const Job& job = problem_.jobs[member.job];
    if (!job.uses_ranks || member.parts.empty()) return;
    const std::vector<Quotas> all = even_quotas(problem_.network, job, grouping);
    const auto count = [&](const std::vector<Part>& parts, double sign) {
      for (const Part& part : parts) add(member, part.sketch.load, sign * part.share);
    };
    const auto total_cost = [&] {
      double sum = 0;
      for (const Resource resource : member.graph.resources()) sum += cost_[resource];
      return sum;
    };
    const double before = total_cost();
    count(member.parts, -1);
    std::vector<Part> even;
    for (const Quotas& quotas : all) {
      auto sketch = member.graph.grow(flow_costs(member, quotas.share), growth_, random_, quotas);
      if (!sketch) break;
      add(member, sketch->load, quotas.share);
      even.push_back({std::move(*sketch), quotas.share});
    }
    if (!all.empty() && even.size() == all.size() && total_cost() < before) {
      member.parts = std::move(even);
    } else {
      count(even, -1);
      count(member.parts, 1);
    }
  }

  // Takes one step of Newton's method between each tree and a random other.
  void shift_shares(Member& member) {
    for (Part& from : member.parts) {
      Part& to = member.parts[random_.below(member.parts.size())];
      const Load change = difference(to.sketch.load, from.sketch.load);
      double gradient = 0, curvature = 0, steepest = 0;
      for (const Use& use : change) {
        const Resource resource = member.graph.resources()[use.resource];
        const double slope = slope_[resource] * use.times * member.demand;
        gradient += cost_[resource] * slope;
        curvature += cost_[resource] * slope * slope;
        steepest = std::max(steepest, std::abs(slope));
      }
      if (curvature == 0) continue;
      // The quadratic model holds only while no cost changes by more than a small factor.
      const double step = std::clamp(std::clamp(-gradient / curvature, -2 / steepest, 2 / steepest),
                                     -to.share, from.share);
      from.share -= step;
      to.share += step;
      add(member, change, step);
    }
  }

  static Load difference(const Load& load, const Load& less) {
    Load all;
    auto other = less.begin();
    for (Use use : load) {
      for (; other != less.end() && other->resource < use.resource; ++other)
        all.push_back({other->resource, -other->times});
      if (other != less.end() && other->resource == use.resource) use.times -= (other++)->times;
      if (use.times != 0) all.push_back(use);
    }
    for (; other != less.end(); ++other) all.push_back({other->resource, -other->times});
    return all;
  }

  TreeMix mix_from(const Member& member) const {
    if (member.parts.empty()) return mixes_[member.job];
    TreeMix mix;
    double sum = 0;
    for (const auto& [sketch, share] : member.parts) {
      if (share < kLeastKeptShare) continue;
      mix.push_back({member.graph.to_tree(sketch), share});
      sum += share;
    }
    for (WeightedTree& weighted : mix) weighted.share /= sum;
    return mix;
  }

  const Problem& problem_;
  Random random_;
  std::vector<TreeMix> mixes_;
  std::deque<Member> members_;
  double tree_work_ = 0;     // To grow one tree for every member.
  std::vector<Load> loads_;  // By job, as of the last reprice().
  double steepness_ = 0;
  // By resource. The slope is the exponent's, for each unit of rate.
  std::vector<double> used_, cost_, slope_;
  std::vector<double> growth_;  // Of the last flow_costs().
};

}  // namespace

std::vector<TreeMix> spread_mixes(const Problem& problem, std::vector<TreeMix> mixes) {
  return Spreader(problem, std::move(mixes)).run();
}

}  // namespace weir::plan
