#include "ctrl/plan/rate/growth.hpp"

#include <map>
#include <mutex>

#include "ctrl/plan/rate/pricing.hpp"
#include "ctrl/plan/solve/parallel.hpp"

namespace weir::plan {
namespace {

// Work limits, in estimated nanoseconds.
constexpr double kFastWork = 2.5e9;
constexpr double kFastProofWork = 0.5e9;  // For one round over all groups of all jobs.
constexpr double kExactProofWork = 1e9;   // For one job; past it, the integer program is used.

constexpr double kSmoothing = 0.3;       // The weight of the latest prices.
constexpr double kFullnessPrice = 0.01;  // A full resource's price, relative to a job's dual.

// Each kind of pricing round runs only if the one before it finds nothing.
enum class Round {
  kSmoothed,  // The program's prices swing from one solve to the next; these are an average.
  kPlain,
  kProof,  // Exact pricing, which finds the cheapest trees of all.
};

// The most workers that any worker's data passes through.
uint32_t rank_levels(const Job& job, const Tree& tree) {
  std::map<NodeId, uint32_t> below;
  for (const Flow& flow : tree.flows) {
    uint32_t& levels = below[flow.parent()];
    levels = std::max(levels, below[flow.child()] + (job.is_worker(flow.parent()) ? 1 : 0));
  }
  return below[tree.root];
}

class ColumnGenerator {
 public:
  ColumnGenerator(const Problem& problem, Pool& pool, RateBounds& bounds, Method method)
      : problem_(problem), pool_(pool), bounds_(bounds), is_exact_(method == Method::kExact) {
    for (const Job& job : problem.jobs) {
      roles_.push_back(problem.roles(job));
      proof_work_ += every_group_work(problem.network, job);
      if (!grows(job)) continue;
      round_work_ += groups_of_work(problem.network, job) + reattach_work(problem.network, job);
    }
  }

  void run(Pool::Goal goal, double part_of_work) {
    pool_.aim(goal);
    smoothed_.clear();
    const double most_work = part_of_work * kFastWork;
    for (size_t count = 1;; ++count) {
      const double work_before = pool_.work();
      pool_.solve();
      const Score score = pool_.score();
      const bool is_floor = goal == Pool::Goal::kFloor;
      problem_.say(fmt::format(
          "{} round {}: {}", is_floor ? "floor" : "total", count,
          rate_text((is_floor ? score.floor : score.total) * problem_.network.unit_bps())));
      const double best =
          is_floor ? std::min(wanted_floor(problem_), bounds_.floor()) : bounds_.total(score.floor);
      if ((is_floor ? score.floor : score.total) * (1 + Score::kTie) >= best) return;
      const double after_next = work_ + round_work_ + 2 * pool_.work() - work_before;
      if (is_exact_ ? problem_.seconds_left() <= 0 : after_next > most_work) return;
      if (!extend()) return;
    }
  }

 private:
  bool grows(const Job& job) const {
    return is_exact_ ? job.options.kept.empty() && !job.has_parts() : takes_shares(job);
  }

  // Adds trees to the pool. False if none would help.
  bool extend() {
    const Prices prices = pool_.prices();
    smooth(prices);
    std::vector<std::vector<Tree>> found(problem_.jobs.size());
    std::vector<Round> rounds{Round::kSmoothed, Round::kPlain};
    const bool can_prove = is_exact_ || proof_work_ <= kFastProofWork;
    rounds.insert(rounds.end(), can_prove ? 1 : 3, can_prove ? Round::kProof : Round::kPlain);
    const bool helps =
        std::ranges::any_of(rounds, [&](Round round) { return price_round(round, prices, found); });
    bool is_larger = false;
    for (uint32_t job = 0; job < found.size() && helps; ++job) {
      for (const Tree& tree : found[job]) is_larger |= pool_.add(job, {{tree}});
    }
    return is_larger;
  }

  void smooth(const Prices& prices) {
    const std::vector<double> used = pool_.used();
    double mean_dual = 0;
    for (uint32_t job = 0; job < problem_.jobs.size(); ++job) mean_dual += pool_.job_dual(job);
    mean_dual /= static_cast<double>(problem_.jobs.size());
    if (smoothed_.empty()) smoothed_ = prices;
    fullness_.resize(prices.size());
    for (Resource resource = 0; resource < prices.size(); ++resource) {
      smoothed_[resource] += (prices[resource] - smoothed_[resource]) * kSmoothing;
      const double full = crowding(used[resource], problem_.network.capacity()[resource]);
      fullness_[resource] = mean_dual * kFullnessPrice * (full + 0.05);
    }
  }

  // Adds trees to `found`. Returns true if any of them has a negative reduced cost.
  bool price_round(Round round, const Prices& prices, std::vector<std::vector<Tree>>& found) {
    ++rounds_run_;
    work_ += round_work_ + (round == Round::kProof ? proof_work_ : 0);
    std::vector<double> least(problem_.jobs.size());
    std::vector<uint8_t> helps(problem_.jobs.size());
    in_parallel(problem_.jobs.size(), [&](size_t index) {
      const Job& job = problem_.jobs[index];
      Random random{problem_.options.seed, rounds_run_, index};
      Tree start = *random.pick(pool_.trees_in_use(index));
      if (round == Round::kProof) {
        Embedding proved = cheapest(index, prices);
        least[index] = proved.cost;
        if (proved.tree.root != kNone) start = std::move(proved.tree);
      }
      if (!grows(job)) return;
      Tree tree = cheaper_tree(problem_.network, job, roles_[index], asked(round, prices, random),
                               start, random);
      if (job.uses_ranks && rank_levels(job, tree) > kMostRankLevels) return;
      const Load load = problem_.load_of(job, tree);
      helps[index] =
          cost_of(load, prices) + cost_of(load, pool_.penalties()) < pool_.job_dual(index) - 1e-7;
      // In a smoothed round, keep even a tree that does not help yet: its job may soon need it.
      if (helps[index] || round == Round::kSmoothed) found[index].push_back(std::move(tree));
    });
    if (round == Round::kProof) bounds_.learn(prices, least);
    return std::ranges::count(helps, 1) != 0;
  }

  Prices asked(Round round, const Prices& prices, Random& random) const {
    Prices sum = round == Round::kSmoothed ? smoothed_ : prices;
    for (Resource resource = 0; resource < sum.size(); ++resource) {
      // Add noise, since few resources have a price and all jobs would pick the same free ones.
      const double spread = round == Round::kSmoothed ? fullness_[resource] : 0;
      sum[resource] += pool_.penalties()[resource] + (spread + 1e-10) * (0.5 + random.unit());
    }
    return sum;
  }

  Embedding cheapest(size_t index, const Prices& prices) const {
    const Job& job = problem_.jobs[index];
    if (!job.options.kept.empty()) {
      return {{.root = kNone},
              cost_of(problem_.load_of(job, mix_of(job, job.options.kept)), prices)};
    }
    if (is_exact_ && problem_.seconds_left() <= 0) return {{.root = kNone}, 0};
    if (every_group_work(problem_.network, job) > kExactProofWork) {
      const std::scoped_lock turn(cbc_);
      return cheapest_tree(problem_.network, job, roles_[index], prices, problem_.seconds_left());
    }
    return embed(problem_.network, job, roles_[index], prices, every_group(job));
  }

  const Problem& problem_;
  Pool& pool_;
  RateBounds& bounds_;
  bool is_exact_;
  std::vector<Roles> roles_;
  Prices smoothed_, fullness_;
  mutable std::mutex cbc_;  // Cbc's cut generators have static state.
  uint64_t rounds_run_ = 0;
  double round_work_ = 0;
  double proof_work_ = 0;
  double work_ = 0;
};

}  // namespace

void generate_columns(const Problem& problem, Pool& pool, RateBounds& bounds, Method method) {
  ColumnGenerator generator(problem, pool, bounds, method);
  generator.run(Pool::Goal::kFloor, 0.75);
  generator.run(Pool::Goal::kTotal, 1);
}

}  // namespace weir::plan
