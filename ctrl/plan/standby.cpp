#include "ctrl/plan/standby.hpp"

#include "ctrl/plan/rate/pricing.hpp"
#include "ctrl/plan/solve/program.hpp"

namespace weir::plan {
namespace {

// In hops. A standby tree should sum early, and in switches where it can.
constexpr double kPriceOfSumming = 0.5;

// It is quicker to see this than to search for a way around the switch.
bool is_only_way_out(const Network& network, const Job& job, NodeId node) {
  return std::ranges::any_of(network.ports(node), [&](const Network::Port& port) {
    return job.is_worker(port.peer) && network.ports(port.peer).size() == 1;
  });
}

Roles without(const Network& network, Roles roles, NodeId node) {
  roles[network.site(node)] = {};
  return roles;
}

Tree short_tree(const Problem& problem, const Job& job, const Roles& roles,
                const std::vector<NodeId>& avoided) {
  const Network& network = problem.network;
  Prices prices(network.capacity().size());
  for (Resource resource = 0; resource < prices.size(); ++resource) {
    // A slow link is a last resort.
    prices[resource] =
        network.is_link(resource) ? 1 / (network.capacity()[resource] + 1e-9) : kPriceOfSumming;
  }
  for (const NodeId node : avoided) {
    if (!network.forwards(node)) continue;
    for (const auto [peer, link] : network.ports(node)) {
      prices[network.of_link(link, node)] = prices[network.of_link(link, peer)] = kInfinity;
    }
  }
  Random random{problem.options.seed, job.index};
  const Tree first = first_tree(network, job, roles, prices, random);
  return cheaper_tree(network, job, roles, prices, first, random);
}

}  // namespace

std::vector<Tree> standby_trees(const Problem& problem, const Job& job, std::vector<Tree> trees) {
  const Network& network = problem.network;
  std::vector<Tree> found;
  if (std::ranges::none_of(trees, [](const Tree& tree) { return tree.in_ranks.empty(); })) {
    Job plain = job;
    plain.uses_ranks = false;
    if (const Roles roles = problem.roles(plain); problem.can_join(plain, roles))
      trees.push_back(found.emplace_back(short_tree(problem, plain, roles, {})));
  }
  std::vector<NodeId> exposed = shared_switches(trees);
  std::erase_if(exposed, [&](NodeId node) { return is_only_way_out(network, job, node); });
  if (exposed.empty()) return found;
  const Roles all = problem.roles(job);
  std::erase_if(exposed,
                [&](NodeId node) { return !problem.can_join(job, without(network, all, node)); });

  while (!exposed.empty()) {
    Roles roles = all;
    std::vector<NodeId> avoided;
    std::erase_if(exposed, [&](NodeId node) {
      Roles fewer = without(network, roles, node);
      if (!problem.can_join(job, fewer)) return false;
      roles = std::move(fewer);
      avoided.push_back(node);
      return true;
    });
    found.push_back(short_tree(problem, job, roles, avoided));
  }
  return found;
}

}  // namespace weir::plan
