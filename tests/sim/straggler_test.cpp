// Who is found to be late, and how far the others get without them. Times here are simulated.
#include <gtest/gtest.h>

#include "tests/sim/audit.hpp"
#include "tests/sim/topology.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using Reason = wire::Lateness::Cause;

constexpr uint16_t kWorld = 8;
constexpr uint16_t kSlow = 5;
constexpr uint32_t kStragglerChunk = 1024;
constexpr Duration kStep = 20ms;

// Eight ranks that compute between calls, under one switch or in two racks.
class Training : public testing::TestWithParam<bool> {
 protected:
  void plan(size_t steps, uint64_t chunks, const wire::QuorumParams& params = {},
            uint32_t window = 64) {
    const SwitchModel model{{.max_chunk_bytes = kStragglerChunk, .max_window = window}};
    Branch root{.aggregator = &cluster.add_switch(star.switches[0], model)};
    Workload workload(kWorld, false, Random(2));
    const wire::Call call{.count = chunks * (kStragglerChunk / 8 - 1), .dtype = wire::Dtype::kI64};
    for (size_t step = 0; step < steps; ++step) {
      wire::QuorumParams own = params;
      if (step + 1 == steps && params.ranks != 0) own.ranks = kWorld;
      workload.add_with_quorum(call, own, false);
    }
    job = cluster.plan("job", std::move(workload), star.hosts);
    audit.emplace(job);
    for (uint16_t rank = 0; rank < kWorld; ++rank) {
      job.ranks[rank].leaves = false;
      job.ranks[rank].compute = [this, rank](size_t step) {
        const auto before = audit->calls().find(step - 1);
        const bool skips = before != audit->calls().end() && !before->second.is_counted[rank];
        return skips ? Duration() : compute(rank, step);
      };
    }
    if (!GetParam()) return;
    for (uint16_t rack = 0; rack < 2; ++rack) {
      root.children.push_back({.children = leaves(4 * rack, 4),
                               .aggregator = &cluster.add_switch(star.switches[1 + rack], model)});
    }
    place_under(cluster.add_controller(star.hub, kStragglerChunk, {{{root, window}}}), job);
  }

  void run_to(size_t calls) {
    if (ranks.empty()) ranks = cluster.launch(job);
    const Time limit = cluster.now() + 100s;
    while (ranks[0]->calls_finished() < calls) {
      ASSERT_TRUE(cluster.scheduler().step(limit)) << ranks[0]->failure().reason;
    }
  }

  void finish() {
    run_to(job.workload->steps().size());
    cluster.run_for(1s);
    audit->expect_balance();
  }

  // As the ranks hear of it.
  void expect_stragglers(const std::map<uint16_t, Reason>& expected) {
    for (uint16_t rank = 0; rank < kWorld; ++rank) {
      const auto [own, latest] = ranks[rank]->session().latenesses();
      EXPECT_EQ(name(own.cause), name(expected.contains(rank) ? expected.at(rank) : Reason::kNone))
          << "rank " << rank << " is late by " << own.us << " us";
      EXPECT_EQ(latest.cause != Reason::kNone, !expected.empty());
      EXPECT_TRUE(expected.empty() || expected.contains(latest.rank));
    }
  }

  Duration jittered(Duration span) { return span * 9 / 10 + random.up_to(span / 5); }
  Link& uplink(uint16_t rank) { return cluster.network().first_link(star.hosts[rank], star.hub); }

  Random random{3};
  Cluster cluster{Random(1)};
  const Star star{cluster.network(), kWorld, 3, [] { return LinkModel{.bits_per_second = 10e9}; }};
  std::function<Duration(uint16_t, size_t)> compute = [this](uint16_t rank, size_t /*step*/) {
    return jittered(rank == kSlow ? 3 * kStep : kStep);
  };
  JobPlan job;
  std::optional<Audit> audit;
  Ranks ranks;
};

TEST_P(Training, SlowComputeIsNamedWithItsLateness) {
  plan(50, 40);
  run_to(50);
  expect_stragglers({{kSlow, Reason::kCompute}});
  EXPECT_NEAR(ranks[kSlow]->session().latenesses().own.us, 40'000, 5'000);
}

TEST_P(Training, SlowComputeShowsInAStepOfManyCalls) {
  compute = [this](uint16_t rank, size_t call) {
    return call % 25 != 0 ? 0ms : jittered(rank == kSlow ? 3 * kStep : kStep);
  };
  plan(1000, 1);
  run_to(1000);
  expect_stragglers({{kSlow, Reason::kCompute}});
}

TEST_P(Training, AWholeRackCanBeLate) {
  compute = [this](uint16_t rank, size_t) { return jittered(rank >= 4 ? 2 * kStep : kStep); };
  plan(70, 2);
  run_to(70);
  expect_stragglers(
      {{4, Reason::kCompute}, {5, Reason::kCompute}, {6, Reason::kCompute}, {7, Reason::kCompute}});
}

TEST_P(Training, ANarrowLinkIsASlowPath) {
  compute = [this](uint16_t, size_t) { return jittered(kStep); };
  plan(40, 200);
  uplink(kSlow).model.bits_per_second = 50e6;
  run_to(40);
  expect_stragglers({{kSlow, Reason::kPath}});
}

TEST_P(Training, SoIsALongOne) {
  compute = [this](uint16_t, size_t) { return jittered(kStep); };
  plan(70, 1);
  uplink(kSlow).model.delay = 10ms;
  run_to(70);
  expect_stragglers({{kSlow, Reason::kPath}});
}

TEST_P(Training, AFarRackIsNotSlowCompute) {
  compute = [](uint16_t, size_t) { return kStep; };
  plan(70, 1);
  for (const Node far : GetParam() ? std::vector{star.switches[2]}
                                   : std::vector(&star.hosts[4], &star.hosts[7] + 1)) {
    cluster.network().first_link(far, star.hub).model.delay = 10ms;
  }
  run_to(70);
  expect_stragglers(
      {{4, Reason::kPath}, {5, Reason::kPath}, {6, Reason::kPath}, {7, Reason::kPath}});
}

TEST_P(Training, JitterAndPausesFlagNobody) {
  compute = [this](uint16_t rank, size_t step) {
    return rank == kSlow && step % 50 == 0 ? 1s : kStep / 2 + random.up_to(kStep);
  };
  plan(200, 2);
  for (size_t step = 10; step <= 200; step += 10) {
    run_to(step);
    expect_stragglers({});
  }
}

TEST_P(Training, AQuorumKeepsThePaceOfTheOthersAndStillNamesTheStraggler) {
  plan(100, 40, {.ranks = 7, .max_lag = 8, .grace_us = 500});
  run_to(5);
  const Time start = cluster.now();
  run_to(95);
  EXPECT_LT(cluster.now() - start, 90 * kStep * 6 / 5);
  expect_stragglers({{kSlow, Reason::kCompute}});
  finish();
}

TEST_P(Training, ADynamicQuorumFollowsTheStragglerAndItsRecovery) {
  compute = [this](uint16_t rank, size_t step) {
    return jittered(rank == kSlow && step >= 40 && step < 80 ? 3 * kStep : kStep);
  };
  plan(140, 2, {.ranks = 4, .max_lag = 8, .grace_us = 500, .is_dynamic = 1});
  finish();
  for (const auto& [step, call] : audit->calls()) {
    SCOPED_TRACE(step);
    if (step < 40 || step >= 100) {
      EXPECT_EQ(call.quorum.needed, kWorld);
    } else if (step >= 45 && step < 80) {
      EXPECT_EQ(call.quorum.needed, kWorld - 1);
      EXPECT_GT(call.quorum.grace, 1ms);
    }
  }
}

TEST_P(Training, ADynamicQuorumTakesBackARankThatIsNowOnlyALittleSlower) {
  compute = [](uint16_t rank, size_t step) -> Duration {
    return rank != kSlow ? kStep : step < 30 ? 3 * kStep : kStep * 11 / 10;
  };
  plan(100, 2, {.ranks = 4, .max_lag = 8, .grace_us = 500, .is_dynamic = 1});
  finish();
  EXPECT_EQ(audit->calls().at(25).quorum.needed, kWorld - 1);
  for (uint32_t step = 60; step < 100; ++step) {
    EXPECT_EQ(audit->calls().at(step).quorum.needed, kWorld) << step;
  }
}

// Ranks come further apart from an evaluation or a checkpoint than the straggler is late.
TEST_P(Training, ADynamicQuorumFindsItsStragglerAgainAfterLongSteps) {
  compute = [this](uint16_t rank, size_t step) {
    return jittered(step >= 40 && step < 48 ? 2s : rank == kSlow ? 3 * kStep : kStep);
  };
  plan(120, 2, {.ranks = 4, .max_lag = 8, .grace_us = 500, .is_dynamic = 1});
  finish();
  for (uint32_t step = 80; step < 119; ++step) {
    EXPECT_EQ(audit->calls().at(step).quorum.needed, kWorld - 1) << step;
  }
}

// Those that catch up come first, and are enough for the quorum.
TEST_P(Training, ADynamicQuorumRecoversAfterHalfOfTheRanksWereLate) {
  compute = [this](uint16_t rank, size_t step) {
    return jittered(rank % 2 == 1 && step < 20 ? kStep * 3 / 2 : kStep);
  };
  plan(100, 2, {.ranks = 4, .max_lag = 8, .grace_us = 500, .is_dynamic = 1});
  finish();
  EXPECT_EQ(audit->calls().at(10).quorum.needed, kWorld / 2);
  for (uint32_t step = 60; step < 100; ++step) {
    EXPECT_EQ(audit->calls().at(step).quorum.needed, kWorld) << step;
  }
}

TEST_P(Training, ADynamicQuorumKeepsItsFloor) {
  compute = [this](uint16_t rank, size_t) { return jittered(rank < 3 ? 3 * kStep : kStep); };
  plan(30, 2, {.ranks = 7, .max_lag = 8, .grace_us = 500, .is_dynamic = 1});
  finish();
  EXPECT_EQ(audit->calls().at(20).quorum.needed, 7);
}

TEST_P(Training, TheOthersWaitAtTheLagBound) {
  compute = [](uint16_t rank, size_t step) { return rank == kSlow && step == 5 ? 3s : 1ms; };
  plan(20, 200, {.ranks = 7, .max_lag = 6, .grace_us = 500});
  run_to(5);
  cluster.run_for(2s);
  EXPECT_EQ(ranks[0]->calls_finished(), 5U + 6);
  finish();
}

// Its results wait in the switch, since not even its progress thread runs.
TEST_P(Training, TheOthersWaitForAFrozenRankOnceTheJobsMemoryIsFull) {
  compute = [](uint16_t, size_t) { return 1ms; };
  plan(20, 9, {.ranks = 7, .max_lag = 100, .grace_us = 500}, 32);
  run_to(5);
  cluster.run_for(500us);
  ranks[kSlow]->stop();
  cluster.run_for(2s);
  // A call takes 10 of 64 slots, and the last before the freeze is not known to have arrived.
  EXPECT_EQ(ranks[0]->calls_finished(), 5U + 5);
  ranks[kSlow]->resume();
  finish();
}

INSTANTIATE_TEST_SUITE_P(Straggler, Training, testing::Bool(), [](const auto& shape) {
  return std::string(shape.param ? "InRacks" : "Flat");
});

}  // namespace
}  // namespace weir::sim
