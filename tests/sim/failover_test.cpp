// Jobs that lose trees at any moment, and must finish with the same bits on every rank.
#include <gtest/gtest.h>

#include "dataplane/base/text.hpp"
#include "tests/sim/outage.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using wire::Cause;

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

// Each rank blames another tree, so they start their attempts on different ones.
TEST(Failover, RanksThatLostDifferentTreesMeetOnTheOneThatComesBack) {
  for_each_outage(1000, {.trees = 2, .most_world = 2, .is_calm = true}, [](Outage& o) {
    o.run_into_call(o.any_call());
    const Scheduler::Action repair = o.cut(o.hops_of(0).front());
    o.cut(o.hops_of(1).back());
    o.cluster.scheduler().after(400ms, repair);
    o.expect_to_finish();
  });
}

// Ranks that are next to each other among many must still get timers that are far enough apart.
TEST(Failover, NeighboursInALargeJobMeetInFewAttempts) {
  constexpr uint16_t kWorld = 64;
  Cluster cluster{Random(1)};
  Network& network = cluster.network();
  const Star star{network, kWorld, 2, [] { return LinkModel{.bits_per_second = 10e9}; }};
  Workload workload(kWorld, false, Random(2));
  for (int call = 0; call < 6; ++call)
    workload.add({.count = 512, .dtype = wire::Dtype::kI64}, Placement::kInPlace);
  for (const Node node : star.switches)
    cluster.add_switch(node, {{.max_chunk_bytes = 1024, .max_window = 16}});
  JobPlan job = cluster.plan("job", std::move(workload), star.hosts);
  for (RankModel& rank : job.ranks) {
    rank.leaves = false;
    rank.depth = 1;
    rank.settings.timeout = 60s;
    rank.compute = [](size_t) { return Duration(20ms); };
  }
  const Ranks ranks = cluster.launch(job);
  const Time limit = cluster.now() + 60s;
  const auto run_to = [&](size_t calls) {
    while (ranks[0]->calls_finished() < calls)
      ASSERT_TRUE(cluster.scheduler().step(limit)) << ranks[0]->failure().reason;
  };
  // Between the rank and the switch that have this index.
  const auto set_cut = [&](size_t index, bool is_cut) {
    const auto blocks = [is_cut, host = star.hosts[index]](const Datagram& datagram) {
      return is_cut && is_data(datagram) &&
             (node_of(datagram.from.address) == host || node_of(datagram.to.address) == host);
    };
    network.first_link(star.hub, star.switches[index]).model.blocks = blocks;
    network.first_link(star.switches[index], star.hub).model.blocks = blocks;
  };

  run_to(3);
  cluster.run_for(5ms);
  set_cut(0, true);
  set_cut(1, true);
  cluster.scheduler().after(400ms, [&] { set_cut(0, false); });
  run_to(5);
  EXPECT_LE(ranks[0]->failovers(), 5U);
}

TEST(Failover, ATreeBreaksDuringASync) {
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
    // A planned tree that has lost a child comes back only in a new plan.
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

TEST(Failover, ARankThatDiesBeforeItIsNamedAndNotThePath) {
  for_each_outage(10, {.calls = 6, .is_calm = true}, [](Outage& o) {
    for (RankModel& rank : o.job.ranks) rank.settings.timeout = 3s;
    o.job.ranks[0].calls = 5;
    o.job.ranks[0].leaves = false;
    o.run_into_call(4);
    o.ranks[0]->kill();
    o.cluster.scheduler().after(700ms, o.cut(o.any_hop(0)));
    const Ranks others = without(o.ranks, 0);
    o.cluster.run_until_exit(others);
    expect_failure(others, {Cause::kPeer}, "(^|[^y] )rank 0[ ,].*silent", kNever);
  });
}

TEST(Failover, ARankThatHasFinishedIgnoresTheFailureOfATreeThatItGetsLater) {
  for_each_seed(5, [](Random random) {
    Outage o(random, {.calls = 3, .is_calm = true});
    // The others wait for word that it has finished.
    o.job.ranks[0].on_call = [&](size_t step) {
      if (step == 2) o.ranks[0]->blocks = std::not_fn(is_data);
    };
    o.launch();
    const Ranks others = without(o.ranks, 0);
    o.run_until_any([](const Rank* rank) { return rank->calls_finished() == 3; }, 60s);
    o.cluster.run_for(200ms);
    o.controller->replan(o.layout);
    o.cluster.run_for(500ms);
    ASSERT_TRUE(std::ranges::none_of(others, &Rank::has_exited));
    for (Switch& each : o.cluster.switches()) {
      for (const jobs::JobView& job : each.registry().jobs(o.cluster.now())) {
        each.registry().abort(job.id, "maintenance", o.cluster.now());
      }
    }
    o.cluster.run_until_exit(others);
    expect_success(others);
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
