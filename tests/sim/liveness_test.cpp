// Telling a dead peer from one that is only silent, and starting without a dead switch.
#include <gtest/gtest.h>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/refusal.hpp"
#include "tests/sim/outage.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using wire::Cause;

// Its ranks are in a call, or between two, when the test goes on.
void start_long_job(Outage& o) {
  for (RankModel& rank : o.job.ranks) {
    rank.depth = 1;
    rank.compute = [](size_t step) { return step == 2 ? Duration(3s) : Duration(); };
  }
  o.run_into_call(1);
  o.cluster.run_for(o.random.pick({Duration(), o.random.up_to(1s)}));
}

void stop_all(Outage& o, Duration span) {
  for (Rank* rank : o.ranks) rank->stop();
  o.cluster.run_for(span);
  for (Rank* rank : o.ranks) rank->resume();
}

Fabric::Wishes with_kernels(Random& random, uint32_t trees) {
  return {.is_planned = random.chance(0.5),
          .trees = trees,
          .calls = 5,
          .is_calm = true,
          .hosts_refuse = true};
}

TEST(Liveness, ADeadRankIsNoticedWithinASecond) {
  for_each_seed(40, [](Random random) {
    Outage o(random, with_kernels(random, 0));
    start_long_job(o);
    const size_t victim = o.random.below(o.ranks.size());
    o.ranks[victim]->kill();
    const Time deadline = o.cluster.now() + 1s;
    o.cluster.run_until_exit(o.ranks);
    expect_failure(without(o.ranks, victim), {Cause::kPeer}, fmt::format("rank {} died", victim),
                   deadline);
    o.cluster.expect_nothing_left();
  });
}

TEST(Liveness, TheOnlySwitchsDeathIsNoticedWithinASecond) {
  for_each_seed(20, [](Random random) {
    Outage o(random,
             {.is_planned = false, .trees = 1, .calls = 5, .is_calm = true, .hosts_refuse = true});
    start_long_job(o);
    o.cluster.switches()[0].kill();
    const Time deadline = o.cluster.now() + 1s;
    o.cluster.run_until_exit(o.ranks);
    expect_failure(o.ranks, {Cause::kSwitch}, "has stopped", deadline);
  });
}

TEST(Liveness, NoticingStartsAFailoverBetweenCallsToo) {
  for_each_seed(30, [](Random random) {
    Outage o(random, with_kernels(random, 2));
    start_long_job(o);
    const std::vector<uint32_t>& shares = o.ranks[0]->session().shares();
    o.any_hop(shares[0] >= shares[1] ? 0 : 1).parent->kill();
    o.cluster.run_for(1s);
    for (const Rank* rank : o.ranks) EXPECT_NE(rank->failovers(), 0U);
    o.expect_to_finish();
  });
}

TEST(Liveness, AJobWithNoTreeWaitsOneLeaseForItsController) {
  for_each_seed(30, [](Random random) {
    Outage o(random, {.trees = 1, .calls = 5, .is_calm = true, .hosts_refuse = random.chance(0.5)});
    for (RankModel& rank : o.job.ranks) {
      rank.settings.timeout = 1min;
      rank.settings.lease_ms = 8000;
    }
    start_long_job(o);
    for (Switch& each : o.cluster.switches()) each.kill();
    const Time deadline = o.cluster.now() + 9s;
    o.cluster.run_for(7s);
    if (o.random.chance(0.5)) {
      o.cluster.run_until_exit(o.ranks);
      return expect_failure(o.ranks, {Cause::kSwitch}, "has stopped|has been silent", deadline);
    }
    for (Switch& each : o.cluster.switches()) each.start();
    o.controller->replan(o.layout);
    o.expect_to_finish();
  });
}

TEST(Liveness, ARefusalWithoutTheSecretEndsNothing) {
  for_each_seed(20, [](Random random) {
    Outage o(random, {.is_planned = false, .trees = 1, .calls = 5, .is_calm = true});
    Network& network = o.cluster.network();
    std::vector<Datagram> forged;
    o.uplink(o.star.hosts[0]).model.rewrites = [&](const Datagram& sent) {
      if (!wire::parse<wire::Heartbeat>(sent.bytes) || !forged.empty()) return;
      const wire::Refusal guess{.secret = o.random.next()};
      const wire::Bytes bytes = wire::bytes_of(guess);
      forged = {{sent.from, sent.to, {bytes.begin(), bytes.end()}},
                {sent.to, sent.from, {bytes.begin(), bytes.end()}}};
    };
    start_long_job(o);
    // Each side is silent in turn, so a refusal that it believed would end the job.
    o.ranks[0]->stop();
    o.cluster.run_for(100ms);
    network.send(forged.at(0));
    o.cluster.run_for(1s);
    o.ranks[0]->resume();
    o.cluster.run_for(500ms);
    o.cluster.switches()[0].stop();
    network.send(forged.at(1));
    o.cluster.run_for(1s);
    o.cluster.switches()[0].resume();
    o.expect_to_finish();
  });
}

// As a kernel does that has the address of a DPDK port on its interface.
TEST(Liveness, AHostThatRefusesWhatItDeliversIsNotBelieved) {
  for_each_seed(10, [](Random random) {
    Outage o(random, {.is_planned = false, .trees = 1, .calls = 5, .is_calm = true});
    o.uplink(o.star.hosts[0]).model.rewrites = [&](const Datagram& sent) {
      const wire::Refusal refusal = wire::refusal_of(sent.bytes).value();
      const wire::Bytes bytes = wire::bytes_of(refusal);
      o.cluster.network().send({sent.to, sent.from, {bytes.begin(), bytes.end()}});
    };
    for (RankModel& rank : o.job.ranks) {
      rank.settings.lease_ms = 60'000;
      rank.settings.timeout = 1min;
    }
    start_long_job(o);
    o.cluster.run_for(1s);
    o.cluster.switches()[0].stop();
    o.cluster.run_for(20s);
    o.cluster.switches()[0].resume();
    o.expect_to_finish();
  });
}

TEST(Liveness, SilenceGetsTheLeaseThatAnyRankAsksFor) {
  for_each_seed(20, [](Random random) {
    Outage o(random, with_kernels(random, 0));
    o.job.ranks.back().settings.lease_ms = 60'000;
    start_long_job(o);
    stop_all(o, 55s);
    o.expect_to_finish();
  });
}

TEST(Liveness, TheShortestLeaseSuitsTreesOfSeveralLevels) {
  for_each_seed(10, [](Random random) {
    Outage o(random, with_kernels(random, 0));
    for (RankModel& rank : o.job.ranks) rank.settings.lease_ms = 100;
    start_long_job(o);
    o.expect_to_finish();
  });
}

TEST(Liveness, ANewRunDoesNotTakeThePlaceOfOneThatAskedForItsLease) {
  Scenario s(Random(1), {.adjust_switch = [](SwitchModel& model) { model.policy.max_jobs = 1; },
                         .switches = 1,
                         .is_calm = true});
  JobPlan job = s.random_job("job");
  for (RankModel& rank : job.ranks) {
    rank.settings.lease_ms = 60'000;
    rank.first_call_delay = 2s;
  }
  const Ranks suspended = s.cluster.launch(job);
  s.cluster.run_for(1s);
  for (Rank* rank : suspended) rank->stop();
  s.cluster.run_for(2s);
  const Ranks next = s.cluster.launch(s.random_job("job"));
  s.cluster.run_until_exit(next);
  expect_failure(next, {Cause::kRefused}, "the switch is full", kNever);
  for (Rank* rank : suspended) rank->resume();
  s.cluster.run_until_exit(suspended);
  expect_success(suspended);
}

TEST(Liveness, TheErrorAfterALeaseNamesTheSetting) {
  for_each_seed(10, [](Random random) {
    Outage o(random,
             {.is_planned = false, .trees = 1, .calls = 5, .is_calm = true, .hosts_refuse = true});
    start_long_job(o);
    stop_all(o, o.random.pick({o.lease + 1s, 3 * o.lease}));
    o.cluster.run_until_exit(o.ranks);
    expect_failure(o.ranks, {Cause::kPeer, Cause::kSwitch}, "WEIR_LEASE", kNever);
  });
}

TEST(Liveness, ALeaseBeyondTheOperatorsLimitIsRefused) {
  Outage o(Random(1), {.is_planned = false, .trees = 2});
  o.job.ranks[0].settings.lease_ms = 3'601'000;
  o.launch();
  o.cluster.run_until_exit(o.ranks);
  expect_failure(o.ranks, {Cause::kRefused}, "WEIR_LEASE.*max_lease", kNever);
}

TEST(Liveness, NoProcessCountsItsOwnPause) {
  for_each_seed(20, [](Random random) {
    Outage o(random, with_kernels(random, 0));
    // Timeouts that followed such a round trip would make every later loss cost a second.
    o.job.ranks[0].on_call = [&](size_t step) {
      if (step < 2) return;
      o.ranks[0]->session().trees().for_each_current(
          [](const host::Tree& tree) { EXPECT_LT(tree.signals().round_trip_seconds(), 0.1); });
    };
    start_long_job(o);
    for (Switch& each : o.cluster.switches()) each.stop();
    for (Rank* rank : o.ranks) rank->stop();
    o.cluster.run_for(100s);
    for (Switch& each : o.cluster.switches()) each.resume();
    stop_all(o, o.random.up_to(500ms));
    o.expect_to_finish();
  });
}

TEST(Joining, AJobStartsOnAnySwitchAndTakesTheOthersWhenTheyCome) {
  for_each_seed(18, [](Random random) {
    Outage o(random, {.is_planned = false,
                      .trees = random.between(2, 3),
                      .calls = 100,
                      .hosts_refuse = random.chance(0.5)});
    o.slow_down(400ms);
    const size_t late = o.any_tree();
    Switch& absent = o.cluster.switches()[late];
    Scheduler::Action bring_back;
    if (const uint32_t how = o.random.below(3U); how == 0) {
      bring_back = Outage::kill(absent);
    } else if (how == 1) {
      absent.registry().drain();
      bring_back = [&] { Outage::kill(absent)(); };
    } else {
      Link& link = o.uplink(absent.node());
      link.model.blocks = [&](const Datagram& sent) {
        return node_of(sent.to.address) == o.star.hosts[1];
      };
      bring_back = [&] { link.model.blocks = nullptr; };
    }
    const Time start = o.cluster.now();
    o.run_into_call(0);
    EXPECT_LT(o.cluster.now(), start + 5s);
    bring_back();
    o.run_until_any(
        [&](const Rank* /*rank*/) { return absent.registry().totals().chunks_closed != 0; }, 1min);
    EXPECT_NE(absent.registry().totals().chunks_closed, 0U);
    o.expect_to_finish();
  });
}

TEST(Joining, ASwitchThatComesWhileTheJobWaitsForARankIsUsed) {
  Outage o(Random(1), {.is_planned = false, .trees = 2, .is_calm = true});
  for (RankModel& rank : o.job.ranks) rank.settings.timeout = 1min;
  o.job.ranks.back().start_delay = 20s;
  o.cluster.switches()[0].kill();
  o.launch();
  o.cluster.run_for(15s);
  o.cluster.switches()[0].start();
  o.cluster.run_for(2 * wire::kJoinInterval);
  o.cluster.switches()[1].registry().drain();
  o.expect_to_finish();
}

TEST(Joining, ALateSwitchThatCannotCarryTheChunksIsNamedAndSeldomAsked) {
  Scenario s(Random(1),
             {.least_world = 2,
              .adjust_switch = [](SwitchModel& model) { model.policy.max_chunk_bytes = 1400; },
              .switches = 2,
              .is_calm = true});
  JobPlan job = s.random_job("job");
  for (RankModel& rank : job.ranks) {
    rank.depth = 1;
    rank.first_call_delay = 1min;
    for (host::TreeSettings& tree : rank.settings.trees) tree.max_chunk_bytes = 1400;
  }
  Switch& late = s.cluster.switches()[1];
  late.kill();
  const Ranks ranks = s.cluster.launch(job);
  s.cluster.run_for(2s);
  s.downlink(late.node()).model.mtu = 356;
  late.start();
  s.cluster.run_for(20s);
  EXPECT_LE(late.registry().totals().jobs_admitted, 5U);
  s.cluster.switches()[0].kill();
  s.cluster.run_until_exit(ranks);
  expect_failure(ranks, {Cause::kSwitch}, "carries chunks of only 256 bytes", kNever);
}

// Some ranks then have all trees, and others a part of them with a larger chunk.
TEST(Joining, RanksAgreeOnAChunkWhenOnlySomeHearASwitchAdmitThem) {
  for_each_seed(30, [](Random random) {
    Outage o(random, {.is_planned = false, .trees = 2, .calls = 10});
    o.downlink(o.star.switches[1]).model.mtu = 400;
    o.uplink(o.star.switches[1]).model.blocks = [&](const Datagram& sent) {
      return node_of(sent.to.address) == o.star.hosts[1] && wire::parse<wire::Admit>(sent.bytes);
    };
    o.launch();
    o.expect_to_finish();
  });
}

}  // namespace
}  // namespace weir::sim
