#include "ctrl/plan/rate/pricing.hpp"

#include "ctrl/plan/model/paths.hpp"
#include "ctrl/plan/solve/tree_program.hpp"

namespace weir::plan {
namespace {

constexpr size_t kMostMoves = 96;

// The breadth-first tree towards `root`, with every node that can aggregate doing so.
Tree flooded(const Network& network, const Job& job, const Roles& roles, NodeId root) {
  std::vector<Network::Port> onward(network.fabric().nodes.size(), {kNone, kNone});
  onward[root].peer = root;
  std::vector<NodeId> queue{root};
  for (size_t head = 0; head < queue.size(); ++head) {
    for (const auto& [peer, link] : network.ports(queue[head])) {
      if (onward[peer].peer != kNone) continue;
      onward[peer] = {queue[head], link};
      const Site site = network.site(peer);
      if (site != kNone && (roles[site].passes || roles[site].merges)) queue.push_back(peer);
    }
  }
  Sketch sketch(network, job, Tree{.root = root});
  for (const NodeId worker : job.workers) {
    if (onward[worker].peer == kNone) return {.root = kNone};
    Flow flow{.path = {worker}};
    while (flow.parent() != root) {
      flow.links.push_back(onward[flow.parent()].link);
      flow.path.push_back(onward[flow.parent()].peer);
    }
    sketch.graft(flow);
  }
  return sketch.tree();
}

std::vector<double> costs_from(const Network& network, const Roles& roles, const Prices& prices,
                               NodeId node, const std::vector<Site>& targets) {
  Paths paths(network, prices);
  if (network.site(node) != kNone) paths.put_at(network.site(node), 0);
  paths.start_at(node, 0);
  paths.finish(roles);
  std::vector<double> costs;
  for (const Site site : targets) costs.push_back(paths.cost(site));
  return costs;
}

// Here the program's root is the last place that adds up; the way on to a real root is its cost.
TreeCosts tree_costs(const Network& network, const Job& job, const Roles& roles,
                     const Prices& prices, const std::vector<Site>& sites) {
  TreeCosts costs;
  for (const auto& bunch : job.bunches) {
    std::vector<double>& sum = costs.from_bunch.emplace_back(sites.size());
    for (const NodeId worker : bunch) {
      std::ranges::transform(sum, costs_from(network, roles, prices, worker, sites), sum.begin(),
                             std::plus{});
    }
  }
  for (const Site site : sites) {
    const NodeId node = network.node(site);
    const auto& onward =
        costs.between.emplace_back(costs_from(network, roles, prices, node, sites));
    costs.to_open.push_back(prices[network.of_node(node)]);
    double& least = costs.as_root.emplace_back(kInfinity);
    for (size_t place = 0; place < sites.size(); ++place) {
      if (roles[sites[place]].is_root) least = std::min(least, onward[place]);
    }
  }
  return costs;
}

}  // namespace

Tree first_tree(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                Random& random) {
  Embedding found = embed(network, job, roles, prices, groups_of(job, {}, random));
  if (found.cost < kInfinity) return found.tree;
  // Some workers reach the rest only through others, so the groups must follow the links.
  for (Site site = 0; site < roles.size(); ++site) {
    if (!roles[site].is_root) continue;
    if (Tree tree = flooded(network, job, roles, network.node(site)); tree.root != kNone)
      return tree;
  }
  throw Error(about(job) + "no tree joins its workers");
}

Tree cheaper_tree(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                  const Tree& start, Random& random) {
  const Embedding moved = embed(network, job, roles, prices, groups_of(job, start, random));
  Sketch sketch(network, job, moved.cost < kInfinity ? moved.tree : start);
  for (const NodeId child : flows_to_move(sketch, random)) {
    if (!sketch.sends(child)) continue;
    sketch.detach(child);
    sketch.attach(child, roles, prices);
    sketch.tidy();
  }
  return sketch.tree();
}

Embedding cheapest_tree(const Network& network, const Job& job, const Roles& roles,
                        const Prices& prices, double seconds) {
  Embedding nothing{{.root = kNone}, 0};
  std::vector<Site> sites;
  for (Site site = 0; site < roles.size(); ++site) {
    if (roles[site].merges) sites.push_back(site);
  }
  if (seconds <= 0 ||
      TreeProgram::size(job.bunches.size(), sites.size(), true) > TreeProgram::kMostSize) {
    return nothing;
  }
  Program program;
  const TreeProgram shape(program, tree_costs(network, job, roles, prices, sites), true);
  const Program::IntegerResult result = program.solve_integer(seconds);
  const double bound = std::max(0.0, result.bound);
  if (result.values.empty()) return {nothing.tree, bound};

  // Only who sends to whom is taken from the program. Embedding that finds the paths.
  Random random{0};
  const Groups groups = groups_of(job, shape.parents_of_bunches(result.values),
                                  shape.parents_of_sites(result.values), random);
  const Embedding found = embed(network, job, roles, prices, groups);
  return {found.cost < kInfinity ? found.tree : nothing.tree, bound};
}

std::vector<NodeId> flows_to_move(const Sketch& sketch, Random& random) {
  std::vector<NodeId> children = sketch.senders();
  random.shuffle(children);
  children.resize(std::min(children.size(), kMostMoves));
  return children;
}

double rehang_work(const Network& network, const Job& job) {
  const double flows = 1.4 * static_cast<double>(job.workers.size());
  return std::min<double>(flows, kMostMoves) * (network.search_work() / 3 + 250 * flows + 1000);
}

}  // namespace weir::plan
