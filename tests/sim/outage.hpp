// A fabric whose trees a test can break.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "tests/sim/fabric.hpp"
#include "tests/sim/packets.hpp"

namespace weir::sim {

class Outage : public Fabric {
 public:
  struct Hop {
    Node child;
    Switch* parent;
  };

  using Fabric::Fabric;

  size_t any_tree() { return random.below(layout.trees.size()); }
  // The last calls are likelier, since some ranks are then leaving.
  size_t any_call() { return random.pick({random.below(call_count()), call_count() - 1}); }

  // Those into the tree's own switches.
  std::vector<Hop> hops_of(size_t tree) const {
    std::vector<Hop> hops;
    find_hops(layout.trees[tree].root, hops);
    return hops;
  }

  Hop any_hop(size_t tree) {
    const std::vector<Hop> hops = hops_of(tree);
    return hops[random.below(hops.size())];
  }

  // Kills one of the tree's switches, or cuts one of its hops. Returns the repair.
  Scheduler::Action break_tree(size_t tree) {
    const Hop hop = any_hop(tree);
    return random.chance(0.4) ? kill(*hop.parent) : cut(hop);
  }

  static Scheduler::Action kill(Switch& victim) {
    victim.kill();
    return [&victim] { victim.start(); };
  }

  // One way or both, and for all packets or some.
  Scheduler::Action cut(Hop hop) {
    const auto any = [](const Datagram&) { return true; };
    const auto is_lost = random.pick<bool (*)(const Datagram&)>({any, any, is_data, is_chunk});
    const auto [up, down] = random.pick<std::pair<bool, bool>>({{1, 1}, {1, 0}, {0, 1}});
    const auto block = [&](Link& link, wire::Endpoint Datagram::*far_end) {
      link.model.blocks = [=](const Datagram& datagram) {
        return node_of((datagram.*far_end).address) == hop.child && is_lost(datagram);
      };
    };
    const Node node = hop.parent->node();
    if (up) block(downlink(node), &Datagram::from);
    if (down) block(uplink(node), &Datagram::to);
    return [this, node] { uplink(node).model.blocks = downlink(node).model.blocks = nullptr; };
  }

  void run_until_any(const std::function<bool(const Rank*)>& is_there, Duration most) {
    const Time limit = cluster.now() + most;
    while (std::ranges::none_of(ranks, is_there) && cluster.scheduler().step(limit)) {
    }
  }

  void slow_down(Duration think) {
    for (RankModel& rank : job.ranks) rank.think = think;
  }

  uint64_t bytes_at_root(size_t tree) {
    return layout.trees[tree].root.aggregator->registry().totals().bytes_in;
  }

 private:
  // Not those into a host's aggregator, which serves other trees too.
  void find_hops(const Branch& branch, std::vector<Hop>& hops) const {
    const bool is_own = !branch.is_in_rank && branch.aggregator->node() >= star.switches.front();
    for (const Branch& child : branch.children) {
      const bool is_on_host = child.aggregator == nullptr;
      if (is_own) {
        hops.push_back(
            {is_on_host ? star.hosts[child.rank] : child.aggregator->node(), branch.aggregator});
      }
      if (!child.is_rank()) find_hops(child, hops);
    }
  }
};

// With a controller and without, on two or three trees unless the wishes say.
inline void for_each_outage(uint64_t seeds, Fabric::Wishes wishes,
                            const std::function<void(Outage&)>& test) {
  const uint32_t trees = wishes.trees;
  for_each_seed(seeds, [&](Random random) {
    wishes.is_planned = random.chance(0.6);
    wishes.trees = trees != 0 ? trees : random.between(2, 3);
    Outage outage(random, wishes);
    test(outage);
  });
}

}  // namespace weir::sim
