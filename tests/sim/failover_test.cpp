// Jobs that lose trees at any moment, and must finish with the same bits on every rank.
#include <gtest/gtest.h>

#include "dataplane/wire/text.hpp"
#include "tests/sim/fabric.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using wire::Cause;

class Outage : public Fabric {
 public:
  using Fabric::Fabric;

  size_t any_tree() { return random.below(layout.trees.size()); }
  // The last calls are likelier, since some ranks are then leaving.
  size_t any_call() { return random.pick({random.below(call_count()), call_count() - 1}); }

  // Kills one of the tree's switches, or cuts one of its hops. Returns the repair.
  Scheduler::Action break_tree(size_t tree) {
    std::vector<Hop> hops;
    find_hops(layout.trees[tree].root, hops);
    const Hop hop = hops[random.below(hops.size())];
    if (random.chance(0.4)) {
      hop.parent->kill();
      return [hop] { hop.parent->start(); };
    }
    const bool spares_control = random.chance(0.3);
    const auto [up, down] = random.pick<std::pair<bool, bool>>({{1, 1}, {1, 0}, {0, 1}});
    const auto cut = [&](Link& link, wire::Endpoint Datagram::*far_end) {
      link.model.blocks = [=](const Datagram& datagram) {
        return node_of((datagram.*far_end).address) == hop.child &&
               (!spares_control || is_data(datagram));
      };
    };
    const Node node = hop.parent->node();
    if (up) cut(downlink(node), &Datagram::from);
    if (down) cut(uplink(node), &Datagram::to);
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
  struct Hop {
    Node child;
    Switch* parent;
  };

  // Not those into a host's aggregator, which serves other trees too.
  void find_hops(const Branch& branch, std::vector<Hop>& hops) const {
    if (branch.aggregator->node() < star.switches.front()) return;
    for (const Branch& child : branch.children) {
      hops.push_back(
          {child.is_rank() ? star.hosts[child.rank] : child.aggregator->node(), branch.aggregator});
      if (!child.is_rank()) find_hops(child, hops);
    }
  }
};

// With a controller and without, on two or three trees unless the wishes say.
void for_each_outage(uint64_t seeds, Fabric::Wishes wishes,
                     const std::function<void(Outage&)>& test) {
  const uint32_t trees = wishes.trees;
  for_each_seed(seeds, [&](Random random) {
    wishes.is_planned = random.chance(0.6);
    wishes.trees = trees != 0 ? trees : random.between(2, 3);
    Outage outage(random, wishes);
    test(outage);
  });
}

TEST(Failover, ATreeBreaks) {
  for_each_outage(80, {}, [](Outage& o) {
    o.run_into_call(o.any_call());
    const Scheduler::Action repair = o.break_tree(o.any_tree());
    if (o.random.chance(0.5)) o.cluster.scheduler().after(o.random.up_to(1s), repair);
    o.expect_to_finish();
  });
}

TEST(Failover, TakesLessThanHalfASecond) {
  for_each_outage(60, {.calls = 8, .is_calm = true}, [](Outage& o) {
    o.slow_down(0s);
    o.run_into_call(o.any_call());
    const Time broken_at = o.cluster.now();
    o.break_tree(o.any_tree());
    o.expect_to_finish();
    for (const Rank* rank : o.ranks) {
      ASSERT_TRUE(rank->outcome_at() < broken_at + 500ms)
          << "it took " << in_seconds(rank->outcome_at() - broken_at);
    }
  });
}

TEST(Failover, ASecondTreeBreaksDuringTheRecovery) {
  for_each_outage(40, {.trees = 3}, [](Outage& o) {
    o.run_into_call(o.any_call());
    const size_t first = o.any_tree();
    o.break_tree(first);
    const uint32_t before = o.ranks[0]->failovers();
    o.run_until_any([&](const Rank* rank) { return rank->failovers() > before; }, 1s);
    o.cluster.run_for(o.random.up_to(o.random.pick<Duration>({50us, 1ms, 10ms})));
    o.break_tree((first + o.random.between(1, 2)) % 3);
    o.expect_to_finish();
  });
}

TEST(Failover, ATreeBreaksDuringABallot) {
  for_each_outage(25, {.calls = 36}, [](Outage& o) {
    o.run_into_call(31);
    o.run_until_any([](const Rank* rank) { return rank->calls_finished() >= 32; }, 60s);
    o.break_tree(o.any_tree());
    o.expect_to_finish();
  });
}

// Such a call keeps no copy, and most of its results are held by all.
TEST(Failover, ATreeBreaksInALargeCallInPlace) {
  for_each_outage(3, {.most_world = 3, .calls = 1, .large_call_bytes = 1 << 20}, [](Outage& o) {
    o.run_into_call(1);
    o.cluster.run_for(o.random.up_to(20ms));
    o.break_tree(o.any_tree());
    o.expect_to_finish();
  });
}

TEST(Failover, ATreeThatReturnsIsUsedAgain) {
  for_each_outage(6, {.trees = 2, .calls = 160}, [](Outage& o) {
    o.slow_down(400ms);
    for (RankModel& rank : o.job.ranks) rank.depth = 1;
    o.run_into_call(1);
    const size_t tree = o.any_tree();
    const Scheduler::Action repair = o.break_tree(tree);
    o.cluster.run_for(o.random.pick<Duration>({1s, o.lease + 1s}));
    repair();
    // A planned tree that has lost a seat comes back only in a new plan.
    if (o.controller != nullptr) o.controller->replan(o.layout);
    o.cluster.run_for(5s);
    const uint64_t before = o.bytes_at_root(tree);
    o.cluster.run_until_exit(o.ranks);
    EXPECT_GT(o.bytes_at_root(tree), before);
    o.expect_to_finish();
  });
}

TEST(Failover, TreesBreakInTurn) {
  for_each_outage(8, {.trees = 2, .calls = 60}, [](Outage& o) {
    o.slow_down(500ms);
    o.run_into_call(1);
    for (size_t turn = 0; turn < 4; ++turn) {
      const Scheduler::Action repair = o.break_tree(turn % 2);
      o.cluster.run_for(o.random.up_to(1s));
      repair();
      if (o.controller != nullptr) o.controller->replan(o.layout);
      o.cluster.run_for(4s);
    }
    o.expect_to_finish();
  });
}

TEST(Failover, AControllerReplacesTheOnlyTree) {
  for_each_seed(20, [](Random random) {
    Outage o(random, {.trees = 1});
    // Ranks that have finished wait only two seconds for the others.
    for (RankModel& rank : o.job.ranks) rank.depth = 1;
    o.run_into_call(o.random.below(o.call_count() - 2));
    Switch& root = *o.layout.trees[0].root.aggregator;
    root.kill();
    o.cluster.run_for(o.random.up_to(500ms));
    root.start();
    o.controller->replan(o.random_layout());
    o.expect_to_finish();
  });
}

TEST(Failover, WithNoTreeLeftEveryRankLearnsWhatFailed) {
  for_each_outage(30, {.calls = 6}, [](Outage& o) {
    o.job.ranks[0].calls = 5;
    o.job.ranks[0].leaves = false;
    o.run_into_call(o.random.below(5U));
    std::string roots;
    for (const Layout::Tree& tree : o.layout.trees) {
      tree.root.aggregator->kill();
      roots += (roots.empty() ? "" : "|") + to_string(address_of(tree.root.aggregator->node()));
    }
    const Time deadline = o.cluster.now() + o.lease + 10s + 6s;
    o.cluster.run_until_exit(o.ranks);
    expect_failure(o.ranks, {Cause::kSwitch, Cause::kTimeout},
                   "(" + roots + "):4800 [^;]*(has been silent|is blocked)|cut off from the root",
                   deadline);
    o.cluster.expect_nothing_left();
  });
}

}  // namespace
}  // namespace weir::sim
