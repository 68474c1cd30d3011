#include "ctrl/plan/rate/pricing.hpp"

#include "ctrl/plan/model/paths.hpp"
#include "ctrl/plan/solve/tree_program.hpp"

namespace weir::plan {
namespace {

constexpr size_t kMostMoves = 96;

// The breadth-first tree towards `root`, with every node that can aggregate doing so.
Tree breadth_first_tree(const Network& network, const Job& job, const Roles& roles, NodeId root) {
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
  TreeEditor editor(network, job, Tree{.root = root});
  for (const NodeId worker : job.workers) {
    if (onward[worker].peer == kNone) return {.root = kNone};
    Flow flow{.path = {worker}};
    while (flow.parent() != root) {
      flow.links.push_back(onward[flow.parent()].link);
      flow.path.push_back(onward[flow.parent()].peer);
    }
    editor.graft(flow);
  }
  return editor.tree();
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

// The program's root is the last node that sums. Its cost is that of the path on to a real root.
TreeCosts tree_costs(const Network& network, const Job& job, const Roles& roles,
                     const Prices& prices, const std::vector<Site>& sites) {
  TreeCosts costs;
  for (const auto& terminal : job.terminals) {
    std::vector<double>& sum = costs.from_terminal.emplace_back(sites.size());
    for (const NodeId worker : terminal) {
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
    if (Tree tree = breadth_first_tree(network, job, roles, network.node(site)); tree.root != kNone)
      return tree;
  }
  throw Error(about(job) + "no tree joins its workers");
}

Tree cheaper_tree(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                  const Tree& start, Random& random) {
  const Embedding moved = embed(network, job, roles, prices, groups_of(job, start, random));
  TreeEditor editor(network, job, moved.cost < kInfinity ? moved.tree : start);
  for (const NodeId child : flows_to_move(editor, random)) {
    if (!editor.sends(child)) continue;
    editor.detach(child);
    editor.attach(child, roles, prices);
    editor.simplify();
  }
  return editor.tree();
}

Embedding cheapest_tree(const Network& network, const Job& job, const Roles& roles,
                        const Prices& prices, double seconds) {
  Embedding nothing{{.root = kNone}, 0};
  std::vector<Site> sites;
  for (Site site = 0; site < roles.size(); ++site) {
    if (roles[site].merges) sites.push_back(site);
  }
  if (seconds <= 0 ||
      TreeProgram::size(job.terminals.size(), sites.size(), true) > TreeProgram::kMostSize) {
    return nothing;
  }
  Program program;
  const TreeProgram shape(program, tree_costs(network, job, roles, prices, sites), true);
  const Program::IntegerResult result = program.solve_integer(seconds);
  const double bound = std::max(0.0, result.bound);
  if (result.values.empty()) return {nothing.tree, bound};

  // Take only the tree's shape from the program, and let embed() find the paths.
  Random random{0};
  const Groups groups = groups_of(job, shape.parents_of_terminals(result.values),
                                  shape.parents_of_sites(result.values), random);
  const Embedding found = embed(network, job, roles, prices, groups);
  return {found.cost < kInfinity ? found.tree : nothing.tree, bound};
}

std::vector<NodeId> flows_to_move(const TreeEditor& editor, Random& random) {
  std::vector<NodeId> children = editor.senders();
  random.shuffle(children);
  children.resize(std::min(children.size(), kMostMoves));
  return children;
}

double reattach_work(const Network& network, const Job& job) {
  const double flows = 1.4 * static_cast<double>(job.workers.size());
  return std::min<double>(flows, kMostMoves) * (network.search_work() / 3 + 250 * flows + 1000);
}

}  // namespace weir::plan
