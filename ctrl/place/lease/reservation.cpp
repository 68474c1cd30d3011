#include "ctrl/place/lease/reservation.hpp"

#include <map>

#include "ctrl/place/auction/widest_paths.hpp"

namespace weir::place {
namespace {

constexpr size_t kMaxRoots = 8;
constexpr size_t kMaxRankTrees = 32;  // As in libweir.

// How often a resource carries the job's rate.
struct Use {
  Resource resource = 0;
  double flows = 0;
};

class TreeBuilder {
 public:
  TreeBuilder(const Cluster& cluster, const Free& free, const Demand& demand,
              const std::vector<Share>& shares)
      : cluster_(cluster), free_(free), demand_(demand), shares_(shares) {}

  std::vector<NodeId> roots() const {
    std::vector<std::pair<uint64_t, NodeId>> by_distance;
    for (plan::Site site = 0; site < cluster_.network().sites(); ++site) {
      const NodeId node = cluster_.network().node(site);
      if (!can_merge(node)) continue;
      uint64_t hops = 0;
      for (const Share& share : shares_) hops += hops_to(cluster_.host(share.agent), node);
      by_distance.emplace_back(hops, node);
    }
    std::ranges::sort(by_distance);
    by_distance.resize(std::min(by_distance.size(), kMaxRoots));
    std::vector<NodeId> nodes;
    for (const auto& [hops, node] : by_distance) nodes.push_back(node);
    return nodes;
  }

  Reservation tree_at(NodeId root) const { return lay(root, false); }
  // All of them take the paths that join the other hosts to the first.
  Reservation rank_trees() const { return lay(cluster_.host(shares_.front().agent), true); }

 private:
  // The rate is 0 if a host cannot reach the root.
  Reservation lay(NodeId root, bool is_in_ranks) const {
    Reservation tree{.utilisation = std::numeric_limits<double>::infinity()};
    // Visit the farthest node first, so that all flows into a node are known when it is visited.
    std::map<std::pair<uint32_t, NodeId>, uint64_t> flows_at;
    for (const Share& share : shares_) {
      const NodeId host = cluster_.host(share.agent);
      if (hops_to(host, root) >= plan::Hops::kFar) return tree;
      flows_at[{hops_to(host, root), host}] = 1;
    }
    std::vector<Use> uses;
    WidestPaths paths(cluster_, free_, root);
    while (!flows_at.empty()) {
      auto farthest = flows_at.extract(std::prev(flows_at.end()));
      const auto [hops, node] = farthest.key();
      uint64_t flows = farthest.mapped();
      if (!is_in_ranks && flows > 1 && can_merge(node)) {
        flows = 1;
        tree.placement.aggregators.push_back(node);
        const Resource summing = cluster_.of(node, Cluster::kAggregateRate);
        if (cluster_.capacity()[summing] != 0) uses.push_back({summing, 1});
      }
      if (node == root) break;
      const plan::LinkId link = paths.from(node).link;
      uses.push_back({link, is_in_ranks ? flows_of_rank_trees(flows, shares_.size())
                                        : static_cast<double>(flows)});
      flows_at[{hops - 1, cluster_.fabric().links[link].other_end(node)}] += flows;
    }
    allocate(uses, tree);
    return tree;
  }

  uint32_t hops_to(NodeId from, NodeId to) const { return cluster_.hops().between(from, to); }

  bool can_merge(NodeId node) const {
    const Resource summing = cluster_.of(node, Cluster::kAggregateRate);
    const Resource memory = cluster_.of(node, Cluster::kMemory);
    // An aggregator saves two hosts no traffic, so they leave half of it to wider jobs.
    const uint64_t kept_bytes = shares_.size() == 2 ? cluster_.capacity()[memory] / 2 : 0;
    return free_[memory] >= kept_bytes &&
           free_[memory] - kept_bytes >= std::max<uint64_t>(demand_.memory_bytes, 1) &&
           (cluster_.capacity()[summing] == 0 || free_[summing] > demand_.min_rate_bps);
  }

  void allocate(const std::vector<Use>& uses, Reservation& tree) const {
    uint64_t& rate_bps = tree.placement.rate_bps = demand_.rate_bps;
    tree.utilisation = 0;
    for (const auto& [resource, flows] : uses) {
      const auto free_bps = static_cast<double>(free_[resource]);
      tree.utilisation += flows * static_cast<double>(demand_.rate_bps) / (free_bps + 1);
      // Three hosts get exactly the default least rate, which an inexact 4/3 must not miss.
      const auto most_bps = static_cast<uint64_t>(free_bps / flows + 0.01);
      if (most_bps >= rate_bps) continue;
      rate_bps = most_bps;
      tree.bottleneck = resource;
    }
    for (const auto& [resource, flows] : uses) {
      const auto amount = static_cast<uint64_t>(flows * static_cast<double>(rate_bps));
      // Rounding must not ask for more than is free.
      tree.allocations.push_back({resource, std::min(amount, free_[resource])});
    }
    for (const NodeId node : tree.placement.aggregators) {
      tree.allocations.push_back({cluster_.of(node, Cluster::kMemory), demand_.memory_bytes});
    }
  }

  const Cluster& cluster_;
  const Free& free_;
  const Demand& demand_;
  const std::vector<Share>& shares_;
};

}  // namespace

double flows_of_rank_trees(size_t behind, size_t hosts) {
  // Each root gets its part from the hosts across the link, and sends them the sum. Roots are taken
  // to be spread evenly, but a lone host may be one.
  const auto all = static_cast<double>(hosts);
  const auto near = static_cast<double>(std::min(behind, hosts - behind));
  const double near_part = std::max(near / all, 1.0 / static_cast<double>(kMaxRankTrees));
  return near * (1 - near_part) + (all - near) * near_part;
}

Reservation reserve(const Cluster& cluster, const Free& free, const Demand& demand,
                    std::vector<Share> shares) {
  Reservation best{.placement = {.rate_bps = demand.rate_bps}};
  if (shares.size() > 1 && demand.rate_bps != 0) {
    const TreeBuilder builder(cluster, free, demand, shares);
    best = {.utilisation = std::numeric_limits<double>::infinity()};
    for (const NodeId root : builder.roots()) {
      if (Reservation tree = builder.tree_at(root); tree.is_better_than(best))
        best = std::move(tree);
    }
    if (Reservation trees = builder.rank_trees(); trees.is_better_than(best))
      best = std::move(trees);
  }
  for (const Share& share : shares) {
    // Allocate even an amount of 0, so that the host's agent must grant the job.
    for (const auto& [kind, amount] :
         {std::pair{Cluster::kCpus, demand.cpus}, std::pair{Cluster::kGpus, demand.gpus}}) {
      const Resource resource = cluster.of(cluster.host(share.agent), kind);
      if (cluster.owner(resource) != kNone)
        best.allocations.push_back({resource, amount * share.slots});
    }
  }
  best.placement.shares = std::move(shares);
  return best;
}

}  // namespace weir::place
