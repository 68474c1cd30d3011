// Jobs whose ranks root trees too: alone, beside switches, and after the last has died.
#include <gmock/gmock.h>

#include "tests/sim/outage.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using enum Fabric::RankTrees;
using wire::Cause;

Fabric::Wishes calm(Fabric::RankTrees rank_trees) {
  return {.is_planned = false,
          .trees = 1,
          .is_calm = true,
          .hosts_refuse = true,
          .rank_trees = rank_trees};
}

TEST(RankTrees, CarryEveryCollectiveWithNoSwitch) {
  for_each_seed(60, [](Random random) {
    Fabric fabric(random,
                  {.is_planned = false, .trees = 1, .least_world = 1, .rank_trees = kAlone});
    fabric.launch();
    fabric.expect_to_finish();
    // The rendezvous has summed the roster and one sync.
    const uint64_t world = fabric.ranks.size();
    EXPECT_LE(fabric.cluster.switches()[0].registry().totals().bytes_in,
              world * (24 * world + 4 * 256));
  });
}

TEST(RankTrees, LeaveASwitchWithAJobThatFinished) {
  for_each_seed(60, [](Random random) {
    Fabric fabric(random, calm(kBeside));
    fabric.launch();
    fabric.expect_to_finish();
    EXPECT_EQ(fabric.cluster.switches()[0].registry().totals().jobs_failed, 0U);
  });
}

TEST(RankTrees, AreOffForAllIfOneRankSaysSo) {
  for_each_seed(20, [](Random random) {
    Fabric fabric(random, calm(kBeside));
    fabric.job.ranks.back().settings.rank_trees.reset();
    fabric.run_into_call(0);
    EXPECT_TRUE(fabric.ranks[0]->has_exited() || fabric.ranks[0]->session().roster().empty());
    fabric.expect_to_finish();
  });
}

TEST(RankTrees, FinishACallWithinASecondOfTheLastSwitchsDeath) {
  for_each_seed(100, [](Random random) {
    Fabric::Wishes wishes = calm(kBeside);
    wishes.hosts_refuse = random.chance(0.5);
    wishes.calls = 10;
    Outage outage(random, wishes);
    outage.slow_down(0s);
    outage.run_into_call(outage.any_call());
    const Time death = outage.cluster.now();
    outage.cluster.switches()[0].kill();
    outage.expect_to_finish();
    for (const Rank* rank : outage.ranks) EXPECT_LT(rank->outcome_at(), death + 1s);
  });
}

TEST(RankTrees, GiveWayToASwitchThatReturns) {
  for_each_seed(30, [](Random random) {
    Fabric::Wishes wishes = calm(kBeside);
    wishes.calls = 100;
    Outage outage(random, wishes);
    for (RankModel& rank : outage.job.ranks) {
      rank.compute = [](size_t) { return 100ms; };
      rank.depth = 1;
    }
    outage.run_into_call(2);
    Switch& only = outage.cluster.switches()[0];
    only.kill();
    outage.cluster.run_for(1500ms);
    for (const Rank* rank : outage.ranks) ASSERT_FALSE(rank->session().striper().uses_plan());
    only.start();
    outage.run_until_any([](const Rank* rank) { return rank->calls_finished() == 98; }, 60s);
    for (const Rank* rank : outage.ranks) ASSERT_TRUE(rank->session().striper().uses_plan());
    outage.expect_to_finish();
  });
}

void firewall(Fabric& fabric, const Rank& root) {
  fabric.downlink(root.model().host).model.blocks = [&fabric](const Datagram& datagram) {
    return node_of(datagram.from.address) != fabric.star.switches[0];
  };
}

TEST(RankTrees, AreLeftOutWhereRanksCannotReachEachOther) {
  for_each_seed(20, [](Random random) {
    Fabric fabric(random, calm(kBeside));
    fabric.launch();
    for (const Rank* rank : fabric.ranks) firewall(fabric, *rank);
    fabric.expect_to_finish();
    for (const Rank* rank : fabric.ranks) EXPECT_EQ(rank->failovers(), 0U);
  });
}

TEST(RankTrees, NameAFirewallInAJobWithNoSwitch) {
  for_each_seed(20, [](Random random) {
    Fabric fabric(random, calm(kAlone));
    fabric.launch();
    firewall(fabric, *fabric.ranks[1]);
    fabric.cluster.run_until_exit(fabric.ranks);
    expect_failure(fabric.ranks, {Cause::kTimeout}, "aggregator of rank .* firewall",
                   fabric.cluster.now());
  });
}

TEST(RankTrees, NameADeadRankWithinASecond) {
  for_each_seed(60, [](Random random) {
    Fabric::Wishes wishes = calm(random.pick({kBeside, kAlone}));
    wishes.calls = 70;
    Outage outage(random, wishes);
    outage.slow_down(20ms);
    outage.run_into_call(1);
    // It takes up to 0.7 s, and one lost packet can add 0.4 s.
    for (const std::vector<Node>& nodes : {outage.star.hosts, outage.star.switches}) {
      for (const Node node : nodes)
        outage.uplink(node).model.loss = outage.downlink(node).model.loss = 0;
    }
    const size_t victim = random.below(outage.ranks.size());
    outage.ranks[victim]->kill();
    const Time deadline = outage.cluster.now() + 1s;
    outage.cluster.run_until_exit(outage.ranks);
    expect_failure(without(outage.ranks, victim), {Cause::kPeer}, fmt::format("rank {} ", victim),
                   deadline);
  });
}

// Rank 0 misses the last result of the opening, so it stays at the rendezvous when the others go.
TEST(RankTrees, NameAFrozenRankThoughTheRendezvousStillAnswers) {
  for_each_seed(40, [](Random random) {
    Fabric::Wishes wishes = calm(kAlone);
    wishes.least_world = 3;
    Fabric fabric(random, wishes);
    for (RankModel& rank : fabric.job.ranks) rank.settings.timeout = 60s;
    fabric.downlink(fabric.star.hosts[0]).model.blocks = [](const Datagram& datagram) {
      return is_chunk(datagram) && header_of(datagram).call.kind == wire::CallKind::kSync;
    };
    fabric.launch();
    Rank& victim = *fabric.ranks.back();
    const Time limit = fabric.cluster.now() + 10s;
    while (victim.joined_at() == kNever || !victim.session().plan().trees.empty())
      ASSERT_TRUE(fabric.cluster.scheduler().step(limit));
    fabric.cluster.run_for(1ms);
    victim.stop();

    const Time deadline = fabric.cluster.now() + fabric.lease + 2s;
    const Ranks living = without(fabric.ranks, fabric.ranks.size() - 1);
    fabric.cluster.run_until_exit(living);
    expect_failure(living, {Cause::kPeer}, fmt::format("rank {}[ ,]", living.size()), deadline);
  });
}

TEST(RankTrees, EndWithTheOperatorsAbort) {
  for_each_seed(20, [](Random random) {
    Fabric::Wishes wishes = calm(kBeside);
    wishes.calls = 70;
    Outage outage(random, wishes);
    outage.slow_down(50ms);
    outage.run_into_call(1);
    jobs::Registry& registry = outage.cluster.switches()[0].registry();
    const Time now = outage.cluster.now();
    ASSERT_TRUE(registry.abort(registry.jobs(now).front().id, "the operator said so", now));
    outage.cluster.run_until_exit(outage.ranks);
    expect_failure(outage.ranks, {Cause::kSwitch}, "the operator said so", now + 1s);
  });
}

TEST(RankTrees, NameANarrowPathBetweenRanksInAJobWithNoSwitch) {
  Fabric fabric(Random(1), calm(kAlone));
  for (RankModel& rank : fabric.job.ranks) rank.settings.trees[0].max_chunk_bytes = 1400;
  fabric.downlink(fabric.star.hosts[1]).model.blocks = [&](const Datagram& datagram) {
    return node_of(datagram.from.address) == fabric.star.hosts[0] && datagram.bytes.size() > 324;
  };
  fabric.launch();
  fabric.cluster.run_until_exit(fabric.ranks);
  expect_failure(fabric.ranks, {Cause::kRefused}, "MTU between rank", fabric.cluster.now());
}

}  // namespace
}  // namespace weir::sim
