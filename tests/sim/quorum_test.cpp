// Calls that go on without some ranks, under every kind of trouble: nothing is lost or counted
// twice.
#include <gtest/gtest.h>

#include "dataplane/base/text.hpp"
#include "tests/sim/audit.hpp"
#include "tests/sim/outage.hpp"
#include "tests/sim/program.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using wire::Cause;

void add_quorum_calls(Fabric& fabric, Workload& workload) {
  Random& random = fabric.random;
  const uint32_t chunk = fabric.chunk_bytes / 8;
  const std::array<wire::Call, 2> tensors = {
      {{.count = random.below(chunk * random.pick({3U, 40U})), .dtype = wire::Dtype::kI64},
       {.count = random.pick({0U, 1U, chunk - 1, chunk}), .dtype = wire::Dtype::kI64}}};
  add_quorum_mix(workload, random, tensors, random.pick({4U, 15U, 45U}), fabric.chunk_bytes, 6);
}

void delay_at_random(Fabric& fabric) {
  for (RankModel& rank : fabric.job.ranks) {
    rank.think = fabric.random.pick<Duration>({0s, 0s, 1ms, 30ms, 150ms});
  }
}

// The seeds together must leave ranks out often, or they show nothing.
void for_each_audit(uint64_t seeds, uint32_t least_trees, const std::function<void(Outage&)>& run) {
  size_t calls = 0;
  size_t absences = 0;
  for_each_seed(seeds, [&](Random random) {
    Outage outage(random, {.is_planned = random.chance(0.6),
                           .trees = random.between(least_trees, 3),
                           .add_calls = add_quorum_calls});
    delay_at_random(outage);
    const Audit audit(outage.job);
    run(outage);
    outage.expect_to_finish();
    if (!testing::Test::HasFailure()) audit.expect_balance();
    calls += audit.calls().size();
    absences += audit.absences();
  });
  if (calls > 500) {
    EXPECT_GT(absences, calls / 4);
  }
}

TEST(Quorum, AllResultsTogetherEqualAllInputs) {
  for_each_audit(100, 1, [](Outage& o) { o.launch(); });
}

TEST(Quorum, RanksFreezeForAWhile) {
  for_each_audit(40, 1, [](Outage& o) {
    o.run_into_call(o.any_call());
    for (int times = 0; times < 3; ++times) {
      Rank& frozen = *o.ranks[o.random.below(o.ranks.size())];
      frozen.stop();
      o.cluster.run_for(o.random.up_to(500ms));
      frozen.resume();
      o.cluster.run_for(o.random.up_to(100ms));
    }
  });
}

TEST(Quorum, ATreeBreaksAndReturns) {
  for_each_audit(80, 2, [](Outage& o) {
    o.run_into_call(o.any_call());
    const Scheduler::Action repair = o.break_tree(o.any_tree());
    if (o.random.chance(0.5)) o.cluster.scheduler().after(o.random.up_to(1s), repair);
  });
}

// Its transmit queue takes one packet at a time, and each timeout calls for several.
TEST(Quorum, ATimeoutIsNotRepeatedWhileTheLinkIsFull) {
  Cluster cluster(Random(1));
  const Star star(cluster.network(), 2, 1, [] { return LinkModel{.bits_per_second = 1e9}; });
  cluster.add_switch(star.switches[0], {});
  Workload workload(2, false, Random(1));
  workload.add_with_quorum({.count = 100, .dtype = wire::Dtype::kI64}, {2, 4, 100}, false);
  JobPlan job = cluster.plan("job", std::move(workload), star.hosts);
  job.ranks[0].transmit_queue_bytes = 1;
  job.ranks[1].first_call_delay = 100ms;
  const Ranks ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);
  EXPECT_LT(cluster.network().first_link(star.hosts[0], star.hub).counters().packets, 500U);
}

TEST(Quorum, PlansChangeUnderIt) {
  for_each_audit(20, 1, [](Outage& o) {
    o.run_into_call(o.random.below(3U));
    if (o.controller != nullptr) o.controller->replan(o.random_layout());
  });
}

TEST(Quorum, TreesBreakSwitchesRestartAndRanksFreeze) {
  for_each_audit(30, 2, [](Outage& o) {
    o.run_into_call(o.random.below(3U));
    const size_t tree = o.any_tree();
    for (uint32_t troubles = o.random.between(1, 4); troubles != 0; --troubles) {
      Rank& frozen = *o.ranks[o.random.below(o.ranks.size())];
      const Scheduler::Action repair = o.break_tree(tree);
      if (o.random.chance(0.3)) frozen.stop();
      o.cluster.run_for(o.random.up_to(600ms));
      frozen.resume();
      repair();
      o.cluster.run_for(o.random.up_to(300ms));
    }
  });
}

// Every failover succeeds and replays the round, which must not put the deadline off.
TEST(Quorum, TimesOutWhenOnlyRoundsAndSyncsGetThrough) {
  const auto add_calls = [](Fabric& /*fabric*/, Workload& workload) {
    workload.add_with_quorum({.count = 100, .dtype = wire::Dtype::kI64}, {workload.world(), 4, 100},
                             false);
  };
  for_each_outage(5, {.add_calls = add_calls}, [](Outage& o) {
    o.launch();
    o.ranks[0]->blocks = [](const Datagram& datagram) {
      if (!is_chunk(datagram)) return false;
      const wire::Call call = header_of(datagram).call;
      return !call.is_round() && call.kind != wire::CallKind::kSync;
    };
    const Time deadline = o.cluster.now() + o.timeout + 5s;
    o.cluster.run_until_exit(o.ranks);
    expect_failure(o.ranks, {Cause::kTimeout, Cause::kSwitch}, "timed out", deadline);
  });
}

// Twelve calls, each of which one rank could finish alone.
void for_each_victim(const std::function<void(Fabric&, uint16_t, const std::string&)>& test,
                     double planned = 0.6) {
  const auto add_calls = [](Fabric& /*fabric*/, Workload& workload) {
    for (int call = 0; call < 12; ++call) {
      workload.add_with_quorum({.count = 100, .dtype = wire::Dtype::kI64}, {1, 4, 100}, false);
    }
  };
  for_each_seed(15, [&](Random random) {
    Fabric fabric(random, {.is_planned = random.chance(planned), .add_calls = add_calls});
    const auto victim = fabric.random.below(static_cast<uint16_t>(fabric.job.ranks.size()));
    test(fabric, victim, fmt::format("(^|[^y] )rank {}[ ,]", victim));
    fabric.cluster.expect_nothing_left();
  });
}

TEST(Quorum, ADeadRankIsReportedAsDead) {
  for_each_victim([](Fabric& fabric, uint16_t victim, const std::string& blame) {
    fabric.job.ranks[victim].calls = 3;
    fabric.job.ranks[victim].leaves = false;
    fabric.run_into_call(0);
    fabric.ranks[victim]->kill();
    const Time deadline = fabric.cluster.now() + fabric.lease + 6s;
    const Ranks others = without(fabric.ranks, victim);
    fabric.cluster.run_until_exit(others);
    expect_failure(others, {Cause::kPeer}, blame + ".*silent", deadline);
  });
}

TEST(Quorum, ARankThatStopsCallingIsNamedAtTheLagBound) {
  for_each_victim([](Fabric& fabric, uint16_t victim, const std::string& blame) {
    fabric.job.ranks[victim].calls = 3;
    fabric.job.ranks[victim].leaves = false;
    fabric.launch();
    fabric.cluster.run_until_exit(fabric.ranks);
    expect_failure(fabric.ranks, {Cause::kTimeout}, blame + ".*has not made the call", kNever);
    for (const Rank* rank : fabric.ranks) EXPECT_LE(rank->calls_finished(), 3U + 4);
  });
}

TEST(Quorum, ARankThatMakesAnotherCallIsNamedHoweverLateItIs) {
  for_each_victim([](Fabric& fabric, uint16_t victim, const std::string& /*blame*/) {
    fabric.job.ranks[victim].wrong_calls[2] = {.count = 100, .dtype = wire::Dtype::kI64};
    fabric.job.ranks[victim].think = fabric.random.pick<Duration>({0s, 100ms});
    fabric.launch();
    fabric.cluster.run_until_exit(fabric.ranks);
    expect_failure(fabric.ranks, {Cause::kMismatch},
                   fmt::format("disagree on call 3:.* rank {} called", victim), kNever);
  });
}

TEST(Quorum, RanksThatDisagreeOnThePolicyAreRefused) {
  for_each_victim(
      [](Fabric& fabric, uint16_t victim, const std::string& /*blame*/) {
        fabric.job.ranks[victim].settings.quorum = {.ranks = 1, .max_lag = 8, .grace_us = 1500};
        fabric.launch();
        fabric.cluster.run_until_exit(fabric.ranks);
        expect_failure(fabric.ranks, {Cause::kMismatch},
                       fmt::format("disagree on the quorum:.* rank {}{}", victim,
                                   R"( has a quorum of 1 \(grace 1.5 ms, lag 8\))"),
                       kNever);
      },
      0);
}

}  // namespace
}  // namespace weir::sim
