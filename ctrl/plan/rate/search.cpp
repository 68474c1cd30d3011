#include "ctrl/plan/rate/search.hpp"

#include <cmath>
#include <utility>

#include "ctrl/plan/model/fair_share.hpp"
#include "ctrl/plan/model/tree_editor.hpp"
#include "ctrl/plan/rate/pricing.hpp"
#include "ctrl/plan/rate/score.hpp"
#include "ctrl/plan/solve/parallel.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

constexpr size_t kTrials = 2;
constexpr size_t kStages = 4;  // After each, the search reports and checks the bound.

// How hard to try. Where jobs get several trees later, the search only gives them a start.
struct Effort {
  double moves_per_tree;
  double work;  // The estimated nanoseconds of each trial.
};
constexpr Effort kForAStart{30, 0.3e9};
constexpr Effort kForTheResult{400, 1.5e9};

class Search {
 public:
  Search(const Problem& problem, std::vector<TreeMix> mixes, uint64_t trial)
      : problem_(problem),
        capacity_(problem.network.capacity()),
        random_{problem.options.seed, trial},
        saves_memory_(trial % 2 == 1),
        mixes_(std::move(mixes)),
        room_(problem.room),
        rates_(mixes_.size(), 1) {
    for (uint32_t job = 0; job < mixes_.size(); ++job) {
      loads_.push_back(problem.load_of(problem.jobs[job], mixes_[job]));
      if (!problem.jobs[job].options.kept.empty()) continue;
      for (const WeightedTree& weighted : mixes_[job]) hold(job, weighted.tree, 1);
      for (uint32_t weighted = 0; weighted < std::max<size_t>(mixes_[job].size(), 1); ++weighted) {
        movable_.push_back({job, weighted});
      }
    }
    random_.shuffle(movable_);
    for (const Place& place : movable_) {
      if (mixes_[place.job].empty()) plant(place.job);
    }
    rates_ = fair_rates(loads_, capacity_);
    remember();
  }

  // Makes one annealing move. `temperature` is in units of one job's utility.
  void move(double temperature) {
    const auto [job, index] = movable_[moves_++ % movable_.size()];
    const Job& spec = problem_.jobs[job];
    WeightedTree& weighted = mixes_[job][index];
    const Load before = problem_.load_of(spec, weighted.tree);
    weigh_others(job, before, weighted.share);
    hold(job, weighted.tree, -1);
    Tree tree = propose(spec, weighted.tree);
    bool is_roomier = added_crowding(problem_.load_of(spec, tree)) <= added_crowding(before);
    if (saves_memory_ && spec.has_parts()) {
      const auto order = tree.aggregators().size() <=> weighted.tree.aggregators().size();
      is_roomier = order == 0 ? is_roomier : order < 0;
    }

    std::swap(weighted.tree, tree);
    Load load = std::exchange(loads_[job], problem_.load_of(spec, mixes_[job]));
    std::vector<double> rates = load == loads_[job] ? rates_ : fair_rates(loads_, capacity_);
    const double gain = utility(rates) - utility(rates_);
    const bool is_level = std::abs(gain) < 1e-9;
    if (is_level ? is_roomier || random_.chance(temperature)
                 : gain > temperature * std::log(random_.unit())) {
      rates_ = std::move(rates);
      if (!best_score.beats(score()) && (is_roomier || !is_level)) remember();
    } else {
      weighted.tree = std::move(tree);
      loads_[job] = std::move(load);
    }
    hold(job, weighted.tree, 1);
  }

  size_t moves_for(const Effort& effort) const {
    double uses = 0;
    for (const Load& load : loads_) uses += static_cast<double>(load.size());
    double sweep_work = 0;
    for (const Place& place : movable_) {
      const Job& job = problem_.jobs[place.job];
      sweep_work += groups_of_work(problem_.network, job) / 2 +
                    reattach_work(problem_.network, job) + 15 * uses +
                    20.0 * static_cast<double>(capacity_.size());
    }
    const double sweeps = std::min(effort.moves_per_tree, effort.work / (sweep_work + 1));
    return static_cast<size_t>(sweeps * static_cast<double>(movable_.size()));
  }

  std::vector<TreeMix> best;
  Score best_score;

 private:
  struct Place {
    uint32_t job, weighted;
  };

  Score score() const { return Score::of(problem_, rates_); }

  void remember() {
    best.resize(mixes_.size());
    for (size_t job = 0; job < best.size(); ++job) {
      if (best[job] != mixes_[job]) best[job] = mixes_[job];
    }
    best_score = score();
  }

  // Rewards a gain for any slow job, since the score's floor rises only when all of them gain.
  double utility(const std::vector<double>& rates) const {
    const double floor = wanted_floor(problem_);
    const double typical = best_score.total / static_cast<double>(rates.size()) + 1e-9;
    double sum = 0;
    for (const double rate : rates) {
      const double relative = rate / typical + 1e-3;
      sum += floor == kInfinity ? relative - 1 / (relative * relative)
                                : relative - 10 * std::max(0.0, floor - rate) / typical;
    }
    return sum;
  }

  void hold(uint32_t job, const Tree& tree, int64_t times) {
    const auto bytes = static_cast<int64_t>(problem_.jobs[job].memory_for(tree.parts));
    for (const NodeId node : tree.aggregators())
      room_[problem_.network.site(node)] -= times * bytes;
  }

  void plant(uint32_t job) {
    const Job& spec = problem_.jobs[job];
    weigh_others(job, {}, 1);
    const Roles roles = problem_.roles(spec);
    const Tree first = first_tree(problem_.network, spec, roles, prices_, random_);
    mixes_[job] = {{reattach(spec, roles, first)}};
    loads_[job] = problem_.load_of(spec, mixes_[job]);
  }

  // Prices each resource by how much one more flow would crowd it.
  void weigh_others(uint32_t job, const Load& own, double share) {
    const bool by_rate = random_.chance(0.5);
    const auto weight = [&](size_t user) { return by_rate ? rates_[user] + 1e-6 : 1; };
    others_.assign(capacity_.size(), 0);
    for (size_t user = 0; user < loads_.size(); ++user) {
      for (const Use& use : loads_[user]) others_[use.resource] += use.times * weight(user);
    }
    weight_ = weight(job) * share;
    for (const Use& use : own) others_[use.resource] -= use.times * weight_;
    prices_.resize(capacity_.size());
    for (Resource resource = 0; resource < prices_.size(); ++resource) reprice(resource);
  }

  void reprice(Resource resource) {
    // The constant keeps trees short and shallow where capacity is no concern.
    prices_[resource] =
        (extra_crowding(resource, 1) + crowding(weight_, 10)) * (1 + random_.unit());
  }

  double extra_crowding(Resource resource, double times) const {
    return crowding(others_[resource] + times * weight_, capacity_[resource]) -
           crowding(others_[resource], capacity_[resource]);
  }

  double added_crowding(const Load& load) const {
    double sum = 0;
    for (const Use& use : load) sum += extra_crowding(use.resource, use.times);
    return sum;
  }

  // Forbids one of the tree's aggregators. Memory has no price, so only this move frees memory for
  // a part that has no aggregator below its root.
  void give_up_an_aggregator(const Tree& tree, Roles& roles) {
    std::vector<NodeId> below_root = tree.aggregators();
    below_root.pop_back();
    if (below_root.size() < 2) return;
    random_.shuffle(below_root);
    const NodeId node = below_root.front();
    roles[problem_.network.site(node)] = {.passes = problem_.network.forwards(node)};
  }

  Tree propose(const Job& job, const Tree& current) {
    Roles roles = problem_.roles(job, room_, static_cast<int64_t>(job.memory_for(current.parts)));
    Tree tree = current;
    if (random_.chance(0.5)) {
      if (job.has_parts() && random_.chance(0.5)) give_up_an_aggregator(current, roles);
      Embedding fresh =
          embed(problem_.network, job, roles, prices_, groups_of(job, current, random_));
      if (fresh.cost < kInfinity) tree = std::move(fresh.tree);
    }
    tree = reattach(job, roles, tree);
    tree.parts = current.parts;
    return tree;
  }

  // Moves one flow at a time, at prices that count the tree's other flows.
  Tree reattach(const Job& job, const Roles& roles, const Tree& tree) {
    TreeEditor editor(problem_.network, job, tree);
    const auto count = [&](const std::vector<Use>& uses, double sign) {
      for (const Use& use : uses) {
        others_[use.resource] += sign * weight_;
        reprice(use.resource);
      }
    };
    for (const NodeId child : flows_to_move(editor, random_)) {
      if (!editor.sends(child)) continue;
      editor.detach(child);
      const std::vector<Use> own = editor.uses();
      count(own, 1);
      editor.attach(child, roles, prices_);
      count(own, -1);
      editor.simplify();
    }
    return editor.tree();
  }

  const Problem& problem_;
  const std::vector<double>& capacity_;
  Random random_;
  const bool saves_memory_;  // Break ties in rate by memory first, and then by links.
  std::vector<TreeMix> mixes_;
  std::vector<Load> loads_;
  std::vector<int64_t> room_;
  std::vector<double> rates_;
  std::vector<Place> movable_;
  size_t moves_ = 0;
  // Scratch space for the current move.
  std::vector<double> others_;
  Prices prices_;
  double weight_ = 0;
};

}  // namespace

std::vector<TreeMix> search_mixes(const Problem& problem, std::vector<TreeMix> mixes,
                                  RateBounds& bounds) {
  const bool is_final = std::ranges::any_of(
      problem.jobs, [](const Job& job) { return job.options.kept.empty() && !takes_shares(job); });
  std::vector<std::optional<Search>> trials(kTrials);
  in_parallel(kTrials, [&](size_t trial) { trials[trial].emplace(problem, mixes, trial); });
  const size_t moves = trials[0]->moves_for(is_final ? kForTheResult : kForAStart) / kStages;

  const Search* best = &*trials[0];
  for (size_t stage = 0; stage < kStages; ++stage) {
    const double temperature =
        0.1 * std::pow(0.3, stage) * (is_final && stage + 1 < kStages ? 1 : 0);
    in_parallel(kTrials, [&](size_t trial) {
      for (size_t move = 0; move < moves; ++move) trials[trial]->move(temperature);
    });
    for (const auto& trial : trials) {
      if (trial->best_score.beats(best->best_score)) best = &*trial;
    }
    problem.say(
        fmt::format("search {}/{}: {}", stage + 1, kStages, best->best_score.text(problem)));
    if (best->best_score.meets(problem, bounds)) break;
  }
  return best->best;
}

}  // namespace weir::plan
