#include "ctrl/plan/rate/ecmp.hpp"

#include <map>
#include <numeric>

#include "dataplane/base/random.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

// The hash picks one of the roots that are nearest to the workers.
NodeId pick_root(const Problem& problem, const Job& job, const Roles& roles) {
  std::vector<NodeId> nearest;
  uint64_t least = UINT64_MAX;
  for (Site site = 0; site < roles.size(); ++site) {
    if (!roles[site].is_root) continue;
    const NodeId root = problem.network.node(site);
    const uint64_t sum = problem.star_hops(job, root);
    if (sum == UINT64_MAX || sum > least) continue;
    if (sum < least) nearest.clear();
    least = sum;
    nearest.push_back(root);
  }
  if (nearest.empty()) {
    throw Error(about(job) + "no root that switches lead to from all its workers has room for it");
  }
  return Random{problem.options.seed, job.index}.pick(nearest);
}

}  // namespace

TreeMix ecmp_mix(const Problem& problem, const Job& job, std::vector<int64_t>& room) {
  const Network& network = problem.network;
  Tree tree{.parts = std::vector<uint32_t>(job.spec->part_bytes.size())};
  std::iota(tree.parts.begin(), tree.parts.end(), 0);
  const auto bytes = static_cast<int64_t>(job.memory_for(tree.parts));
  const Roles roles = problem.roles(job, room, bytes);
  tree.root = pick_root(problem, job, roles);

  // The flows that have got to each node, the farthest from the root first.
  std::map<std::pair<uint32_t, NodeId>, std::vector<Flow>, std::greater<>> waiting;
  const auto at = [&](NodeId node) -> std::vector<Flow>& {
    return waiting[{problem.hops.between(node, tree.root), node}];
  };
  at(tree.root);
  for (const NodeId worker : job.workers) {
    if (worker != tree.root) at(worker).push_back({.path = {worker}});
  }
  for (auto& [place, flows] : waiting) {
    const NodeId node = place.second;
    if (node == tree.root || (flows.size() > 1 && roles[network.site(node)].merges)) {
      tree.flows.insert(tree.flows.end(), flows.begin(), flows.end());
      flows = {{.path = {node}}};
    }
    if (node == tree.root) break;
    for (Flow& flow : flows) {
      Random hash{problem.options.seed, job.index, flow.child(), node};
      const auto [peer, link] = Network::Port(hash.pick(problem.hops.towards(node, tree.root)));
      flow.path.push_back(peer);
      flow.links.push_back(link);
      at(peer).push_back(std::move(flow));
    }
  }
  for (const NodeId node : tree.aggregators()) room[network.site(node)] -= bytes;
  return {{tree}};
}

}  // namespace weir::plan
