// This is negotiated congestion, as in routers for FPGAs. Each flow on an overloaded resource takes
// its cheapest parent and path, and a resource costs more for each sweep in which it was
// overloaded.
#include "ctrl/plan/rate/packing.hpp"

#include <algorithm>
#include <deque>
#include <span>
#include <utility>

#include "ctrl/plan/rate/subgraph.hpp"
#include "ctrl/plan/solve/program.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

// A job needs room for standby trees too.
constexpr uint32_t kMostPackedTrees = 13;
constexpr uint32_t kLeastHeavyTrees = 3;
constexpr double kWeightOverLighter = 0.7;
constexpr double kMostPackingWork = 2e9;  // In estimated nanoseconds.
constexpr uint32_t kMostPackingSweeps = 1500;
constexpr double kPenaltyGrowth = 1.3, kPenaltyDecay = 0.995, kMostPenalty = 1e9;
constexpr double kFits = 1 + 1e-9;
// Each hop also costs up to 1 at random, which keeps flows from going round in circles.
constexpr double kCostOfHop = 0.01, kCostOfLevel = 0.005;

// Whole numbers that add up to `units`, the largest first. They are equal but for the last, which
// fall to 1, so that lighter trees can make up for what heavier ones miss.
std::vector<uint32_t> falling_weights(uint32_t units, uint32_t count) {
  std::vector<uint32_t> weights;
  double lighter = 0;
  for (uint32_t left = std::min(units, count); left != 0; --left) {
    const auto small = static_cast<uint32_t>(1 + kWeightOverLighter * lighter);
    const uint32_t weight = left <= kLeastHeavyTrees ? units / left : std::min(small, units / left);
    weights.insert(weights.begin(), weight);
    units -= weight;
    lighter += weight;
  }
  return weights;
}

class Packer {
 public:
  explicit Packer(const Problem& problem)
      : problem_(problem),
        capacity_(problem.network.capacity()),
        random_{problem.options.seed},
        used_(capacity_.size()),
        penalty_(capacity_.size(), 1) {}

  void add_fixed(const Load& load, double rate) {
    for (const Use& use : load) used_[use.resource] += use.times * rate;
  }

  // False if its workers do not all reach each other through switches.
  bool add_job(size_t index, double rate, uint32_t splits) {
    const Job& job = problem_.jobs[index];
    const Subgraph& graph = graphs_.emplace_back(problem_, job);
    labels_.resize(std::max(labels_.size(), graph.nodes().size()));
    const auto units = static_cast<uint32_t>(splits * job.workers.size());
    for (const uint32_t weight :
         falling_weights(units, std::min(kMostPackedTrees, job.most_working_trees()))) {
      const double share = 1.0 * weight / units;
      Packed& tree = trees_.emplace_back(Packed{index, &graph, share, share * rate});
      std::vector<uint32_t> order = graph.workers();
      random_.shuffle(order);
      tree.root = order[0];
      tree.members.resize(graph.nodes().size());
      for (const uint32_t worker : std::span(order).subspan(1)) {
        if (!attach(tree, worker)) return false;
      }
    }
    return true;
  }

  bool negotiate() {
    std::vector<std::pair<Packed*, uint32_t>> flows;
    for (Packed& tree : trees_) {
      for (const uint32_t worker : tree.graph->workers()) {
        if (worker != tree.root) flows.emplace_back(&tree, worker);
      }
    }
    double tell_at_work = kMostPackingWork / 16;
    for (uint32_t sweep = 0; raise_penalties(); ++sweep) {
      if (sweep == kMostPackingSweeps || work_ > kMostPackingWork) return false;
      // A caller can cancel the planning only when it is told something.
      if (work_ >= tell_at_work) {
        problem_.say(fmt::format("packing trees: sweep {}", sweep + 1));
        tell_at_work = work_ + kMostPackingWork / 16;
      }
      random_.shuffle(flows);
      work_ += 30.0 * static_cast<double>(flows.size()) + 3.0 * static_cast<double>(used_.size());
      for (const auto& [tree, worker] : flows) {
        if (!is_on_overload(*tree, worker)) continue;
        detach(*tree, worker);
        attach(*tree, worker);
      }
    }
    return true;
  }

  void give_trees(std::vector<TreeMix>& mixes) const {
    for (const Packed& tree : trees_) mixes[tree.job].clear();
    for (const Packed& tree : trees_) {
      Tree made{.root = tree.graph->nodes()[tree.root].id};
      add_flows(tree, tree.root, made);
      mixes[tree.job].push_back({std::move(made), tree.share});
    }
  }

 private:
  struct Member {
    uint32_t parent = kNone;
    std::vector<Subgraph::Arc> path;  // To the parent.
    std::vector<uint32_t> children;
  };
  struct Packed {
    size_t job;
    const Subgraph* graph;
    double share, rate;
    uint32_t root = 0;
    std::vector<Member> members;  // By the subgraph's node.
  };
  struct Label {
    uint64_t search = 0;
    double cost = 0;
    Subgraph::Arc back{};
  };

  bool is_overloaded(Resource resource) const {
    return used_[resource] > capacity_[resource] * kFits;
  }

  // Says whether any resource is overloaded.
  bool raise_penalties() {
    bool has_overload = false;
    for (Resource resource = 0; resource < used_.size(); ++resource) {
      double& penalty = penalty_[resource];
      penalty = is_overloaded(resource) ? std::min(penalty * kPenaltyGrowth, kMostPenalty)
                                        : 1 + (penalty - 1) * kPenaltyDecay;
      has_overload |= is_overloaded(resource);
    }
    return has_overload;
  }

  Resource summing_at(const Packed& tree, uint32_t worker) const {
    return problem_.network.of_node(tree.graph->nodes()[worker].id);
  }

  bool is_on_overload(const Packed& tree, uint32_t worker) const {
    const Member& member = tree.members[worker];
    return is_overloaded(summing_at(tree, member.parent)) ||
           std::ranges::any_of(member.path, [&](const Subgraph::Arc& arc) {
             return is_overloaded(tree.graph->resources()[arc.link]);
           });
  }

  // The overload that the tree would add, in units of its rate.
  double cost_of_using(const Packed& tree, Resource resource) const {
    const double excess = used_[resource] + tree.rate - capacity_[resource] * kFits;
    return penalty_[resource] * std::clamp(excess / tree.rate, 0.0, 1.0);
  }

  void count_flow(const Packed& tree, const Member& member, double rate) {
    for (const Subgraph::Arc& arc : member.path) used_[tree.graph->resources()[arc.link]] += rate;
    if (tree.members[member.parent].children.size() == 1)
      used_[summing_at(tree, member.parent)] += rate;
  }

  void detach(Packed& tree, uint32_t worker) {
    Member& member = tree.members[worker];
    count_flow(tree, member, -tree.rate);
    std::erase(tree.members[std::exchange(member.parent, kNone)].children, worker);
  }

  static uint32_t height(const Packed& tree, uint32_t worker) {
    uint32_t most = 0;
    for (const uint32_t child : tree.members[worker].children)
      most = std::max(most, 1 + height(tree, child));
    return most;
  }

  // kNone for a worker that has no way to the root.
  static uint32_t depth(const Packed& tree, uint32_t worker) {
    uint32_t levels = 0;
    for (; worker != tree.root; worker = tree.members[worker].parent, ++levels) {
      if (worker == kNone) return kNone;
    }
    return levels;
  }

  // Gives the worker, with all below it, the cheapest parent and path. False if there is none.
  bool attach(Packed& tree, uint32_t worker) {
    const std::vector<Subgraph::Node>& nodes = tree.graph->nodes();
    const uint32_t levels_left = kMostRankLevels - height(tree, worker);
    uint32_t parent = kNone;
    double least = kInfinity;
    labels_[worker] = {++search_};
    for (queue_ = {{0, worker}}; !queue_.empty() && queue_.front().first < least;) {
      const auto [so_far, node] = queue_.front();
      std::ranges::pop_heap(queue_, std::greater{});
      queue_.pop_back();
      if (so_far != labels_[node].cost) continue;
      work_ += 50 + 10.0 * static_cast<double>(nodes[node].arcs.size());
      for (const auto [to, link] : nodes[node].arcs) {
        double cost = so_far + cost_of_using(tree, tree.graph->resources()[link]) + kCostOfHop +
                      random_.unit();
        if (cost >= least || (labels_[to].search == search_ && cost >= labels_[to].cost)) continue;
        labels_[to] = {search_, cost, {node, link}};
        if (nodes[to].forwards) {
          queue_.emplace_back(cost, to);
          std::ranges::push_heap(queue_, std::greater{});
        }
        const uint32_t level = nodes[to].is_worker ? depth(tree, to) : kNone;
        if (level >= levels_left) continue;
        cost += kCostOfLevel * level;
        if (tree.members[to].children.empty()) cost += cost_of_using(tree, summing_at(tree, to));
        if (cost >= least) continue;
        least = cost;
        parent = to;
      }
    }
    if (parent == kNone) return false;
    Member& member = tree.members[worker];
    member.parent = parent;
    member.path.clear();
    for (uint32_t node = parent; node != worker; node = labels_[node].back.to)
      member.path.push_back({node, labels_[node].back.link});
    std::ranges::reverse(member.path);
    tree.members[parent].children.push_back(worker);
    count_flow(tree, member, tree.rate);
    return true;
  }

  // Those below the worker, children before parents.
  static void add_flows(const Packed& tree, uint32_t worker, Tree& made) {
    for (const uint32_t child : tree.members[worker].children) {
      add_flows(tree, child, made);
      Flow& flow = made.flows.emplace_back(Flow{.path = {tree.graph->nodes()[child].id}});
      for (const auto [to, link] : tree.members[child].path) {
        flow.path.push_back(tree.graph->nodes()[to].id);
        flow.links.push_back(tree.graph->links()[link]);
      }
    }
  }

  const Problem& problem_;
  const std::vector<double>& capacity_;
  Random random_;
  std::vector<double> used_, penalty_;  // By resource.
  std::deque<Subgraph> graphs_;
  std::deque<Packed> trees_;
  std::vector<Label> labels_;  // By the subgraph's node.
  std::vector<std::pair<double, uint32_t>> queue_;
  uint64_t search_ = 0;
  double work_ = 0;
};

}  // namespace

std::optional<std::vector<TreeMix>> pack_trees(const Problem& problem, std::vector<TreeMix> mixes,
                                               const std::vector<double>& rates, uint32_t splits) {
  Packer packer(problem);
  std::vector<size_t> free;
  for (size_t index = 0; index < mixes.size(); ++index) {
    const Job& job = problem.jobs[index];
    if (job.uses_ranks) {
      free.push_back(index);
    } else {
      packer.add_fixed(problem.load_of(job, mixes[index]), rates[index]);
    }
  }
  const auto add = [&](size_t index) { return packer.add_job(index, rates[index], splits); };
  if (!std::ranges::all_of(free, add) || !packer.negotiate()) return std::nullopt;
  packer.give_trees(mixes);
  return mixes;
}

}  // namespace weir::plan
