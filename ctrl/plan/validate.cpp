#include "ctrl/plan/validate.hpp"

#include <map>
#include <numeric>
#include <set>

#include "ctrl/plan/model/problem.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

constexpr double kSlack = 1 + 5e-7;

// Rates are whole bits a second, so a slow link may be off by a few.
bool exceeds(double amount, double limit) { return amount > limit * kSlack + kMaxTrees; }

[[noreturn]] void fail(const Network& network, const Job& job, NodeId node, const char* fault) {
  throw Error(fmt::format("{}'{}' {}", about(job), network.name(node), fault));
}

void check_flow(const Network& network, const Job& job, const Flow& flow) {
  const size_t nodes = network.fabric().nodes.size();
  if (flow.links.empty() || flow.path.size() != flow.links.size() + 1 ||
      std::ranges::max(flow.path) >= nodes) {
    throw Error(about(job) + "a flow is not a path in the fabric");
  }
  for (size_t hop = 0; hop < flow.links.size(); ++hop) {
    const NodeId from = flow.path[hop];
    const auto is_hop = [&](const Network::Port& port) {
      return port.link == flow.links[hop] && port.peer == flow.path[hop + 1];
    };
    if (std::ranges::none_of(network.ports(from), is_hop)) {
      throw Error(fmt::format("{}no working link joins '{}' to '{}'", about(job),
                              network.name(from), network.name(flow.path[hop + 1])));
    }
    if (hop > 0 && !network.forwards(from)) fail(network, job, from, "is a host, yet forwards");
  }
  for (const NodeId node : flow.path) {
    if (std::ranges::count(flow.path, node) > 1) fail(network, job, node, "is twice on one path");
  }
}

// A node sends only after all its children, which also rules out cycles.
void check_tree(const Network& network, const Job& job, const Tree& tree) {
  if (tree.root >= network.fabric().nodes.size()) throw Error(about(job) + "a root is no node");
  if (!(tree.rate_bps >= 0)) throw Error(about(job) + "a tree has a negative rate");
  std::set<NodeId> senders;
  std::set<NodeId> parents{tree.root};
  for (const Flow& flow : tree.flows) {
    check_flow(network, job, flow);
    const NodeId child = flow.child();
    if (child == tree.root) fail(network, job, child, "is the root, yet sends");
    if (!senders.insert(child).second) fail(network, job, child, "sends twice in one tree");
    if (senders.contains(flow.parent())) fail(network, job, flow.parent(), "sends before a child");
    if (!parents.contains(child) && !job.is_worker(child)) {
      fail(network, job, child, "is a leaf, but no worker");
    }
    parents.insert(flow.parent());
  }
  for (const NodeId node : parents) {
    if (node != tree.root && !senders.contains(node)) fail(network, job, node, "is a second root");
    if (network.fabric().nodes[node].memory_bytes == 0 && !job.is_named(node) &&
        !tree.is_in_rank(node)) {
      fail(network, job, node, "has no memory to aggregate in");
    }
  }
  for (const NodeId node : job.workers) {
    if (node != tree.root && !senders.contains(node)) fail(network, job, node, "is left out");
  }
  for (const NodeId node : tree.in_ranks) {
    if (!job.is_worker(node) || !parents.contains(node) || !tree.parts.empty())
      throw Error(about(job) + "only a worker aggregates in a rank, and it holds no parts");
  }
  if (!job.roots.empty() && !job.is_named(tree.root) && !tree.is_in_rank(tree.root)) {
    fail(network, job, tree.root, "is not one of its roots");
  }
}

class Tally {
 public:
  Tally(const Fabric& fabric, bool one_way)
      : fabric_(fabric),
        one_way_(one_way),
        link_bps_(fabric.links.size()),
        node_bps_(fabric.nodes.size()),
        memory_(fabric.nodes.size()) {}

  void add(const Job& job, const Tree& tree) {
    std::map<NodeId, size_t> children{{tree.root, 0}};
    for (const Flow& flow : tree.flows) {
      ++children[flow.parent()];
      for (size_t hop = 0; hop < flow.links.size(); ++hop) {
        const LinkId link = flow.links[hop];
        const bool is_back = one_way_ && fabric_.links[link].ends[0] != flow.path[hop];
        link_bps_[link][is_back ? 1 : 0] += tree.rate_bps;
      }
    }
    for (const auto& [node, count] : children) {
      memory_[node] += job.memory_for(tree.parts);
      if (count + (job.is_worker(node) ? 1 : 0) > 1) node_bps_[node] += tree.rate_bps;
    }
  }

  void check(const Network& network) const {
    const auto check_rate = [&](double used, uint64_t limit, Resource resource) {
      if (limit == 0 || !exceeds(used, static_cast<double>(limit))) return;
      throw Error(fmt::format("trees need {} of {}, which has {}", rate_text(used),
                              network.describe(resource), rate_text(static_cast<double>(limit))));
    };
    for (LinkId id = 0; id < link_bps_.size(); ++id) {
      const Fabric::Link& link = fabric_.links[id];
      check_rate(std::ranges::max(link_bps_[id]), link.rate_bps, network.of_link(id, link.ends[0]));
    }
    for (NodeId id = 0; id < memory_.size(); ++id) {
      const Fabric::Node& node = fabric_.nodes[id];
      check_rate(node_bps_[id], node.aggregate_rate_bps, network.of_node(id));
      if (node.memory_bytes != 0 && memory_[id] > node.memory_bytes) {
        throw Error(fmt::format("parts overfill the memory of '{}'", node.name));
      }
    }
  }

 private:
  const Fabric& fabric_;
  bool one_way_;
  std::vector<std::array<double, 2>> link_bps_;
  std::vector<double> node_bps_;
  std::vector<uint64_t> memory_;
};

}  // namespace

void check_trees(const Network& network, const Job& job, const std::vector<Tree>& trees) {
  if (trees.empty()) throw Error(about(job) + "it has no tree");
  std::vector<uint32_t> placed;
  for (const Tree& tree : trees) {
    check_tree(network, job, tree);
    placed.insert(placed.end(), tree.parts.begin(), tree.parts.end());
  }
  std::ranges::sort(placed);
  std::vector<uint32_t> all(job.spec->part_bytes.size());
  std::iota(all.begin(), all.end(), 0);
  if (placed != all) throw Error(about(job) + "each part needs exactly one tree");
}

void validate(const Fabric& fabric, const Options& options, const Plan& plan) {
  if (plan.jobs.size() != fabric.jobs.size()) throw Error("the plan's jobs are not the fabric's");
  const Network network(fabric, options.one_way, options.failed_links);
  Tally tally(fabric, options.one_way);
  for (size_t index = 0; index < plan.jobs.size(); ++index) {
    const Job job(network, options, index);
    const std::vector<Tree>& trees = plan.jobs[index].trees;
    check_trees(network, job, trees);
    const bool is_kept = !job.options.kept.empty();
    if (!is_kept && trees.size() > job.options.max_trees) {
      throw Error(fmt::format("{}it has more than {} trees", about(job), job.options.max_trees));
    }
    const double floor_bps = std::max(plan.floor_bps, options.min_rate_bps.value_or(0));
    if (!(is_kept && job.options.keep_rates) && exceeds(floor_bps, plan.jobs[index].rate_bps())) {
      throw Error(about(job) + "it is below the floor");
    }
    for (const Tree& tree : trees) {
      if (!is_kept && !job.uses_ranks && !tree.in_ranks.empty())
        throw Error(about(job) + "its ranks cannot aggregate");
      tally.add(job, tree);
    }
  }
  tally.check(network);
}

}  // namespace weir::plan
