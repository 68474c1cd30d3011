// Jobs that must succeed, with exact results, whatever the network does.
#include <gtest/gtest.h>

#include "dataplane/base/text.hpp"
#include "tests/sim/scenario.hpp"
#include "tests/sim/stranger.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using aggregate::Verdict;

void run_to_success(Cluster& cluster, const JobPlan& job) {
  const Ranks ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);
}

TEST(Results, OneJob) {
  for_each_seed(400, [](Random random) {
    Scenario scenario(random);
    run_to_success(scenario.cluster, scenario.random_job("job"));
    scenario.cluster.expect_nothing_left();
  });
}

TEST(Results, TenantsWithTheSameJobNamesAndAStranger) {
  for_each_seed(60, [](Random random) {
    Scenario scenario(random, {.adjust_switch = [](SwitchModel& model) {
                        model.policy.tenants = {{"a", "token 0"}, {"b", "token 1"}, {"open", ""}};
                      }});
    Cluster& cluster = scenario.cluster;
    Ranks all;
    for (int index = 0; index < 4; ++index) {
      JobPlan job = scenario.random_job(fmt::format("job {}", index / 2));
      for (RankModel& rank : job.ranks) rank.settings.token = fmt::format("token {}", index % 2);
      for (Rank* rank : cluster.launch(job)) all.push_back(rank);
    }
    for (const Switch& target : cluster.switches()) {
      pester(cluster.network(), scenario.star.hosts[0], target, 20ms, scenario.random.fork());
    }
    cluster.run_until_exit(all);
    expect_success(all);
    cluster.expect_nothing_left();
  });
}

// Each run gets the tree of the one before, and meets its late packets.
TEST(Results, RunsOfOneNameBackToBack) {
  for_each_seed(60, [](Random random) {
    Scenario scenario(random);
    for (int run = 0; run < 4; ++run) run_to_success(scenario.cluster, scenario.random_job("job"));
    scenario.cluster.expect_nothing_left();
  });
}

TEST(Results, ARankOrALinkPausesForLessThanTheLease) {
  for_each_seed(100, [](Random random) {
    Scenario scenario(random);
    Scheduler& scheduler = scenario.cluster.scheduler();
    JobPlan job = scenario.random_job("job");
    const size_t victim = scenario.random.below(job.ranks.size());
    const Duration pause = scenario.random.up_to(scenario.lease / 2);
    const Node host = job.ranks[victim].host;
    Link& link = scenario.random.chance(0.5) ? scenario.uplink(host) : scenario.downlink(host);
    Ranks ranks;
    const auto stop_rank = [&] {
      ranks[victim]->stop();
      scheduler.after(pause, [&] { ranks[victim]->resume(); });
    };
    const auto cut_link = [&] {
      link.model.blocks = [](const Datagram&) { return true; };
      scheduler.after(pause, [&] { link.model.blocks = nullptr; });
    };
    job.ranks[victim].on_call = [&](size_t step) {
      if (step != 1) return;
      scheduler.after(scenario.random.up_to(100us),
                      scenario.random.pick<Scheduler::Action>({stop_rank, cut_link}));
    };
    ranks = scenario.cluster.launch(job);
    scenario.cluster.run_until_exit(ranks);
    expect_success(ranks);
    scenario.cluster.expect_nothing_left();
  });
}

TEST(Results, TwoHundredCyclesInMemoryForOneJob) {
  Cluster cluster(Random(1));
  const Star star(cluster.network(), 3, 1, [] { return LinkModel{.duplicate = 0.02}; });
  Switch& only = cluster.add_switch(star.switches[0],
                                    {.policy = {.memory_bytes = 8 * 512, .max_chunk_bytes = 256}});
  for (uint64_t cycle = 0; cycle < 200; ++cycle) {
    Workload workload(3, false, Random(cycle));
    workload.add_random(256, 20);
    run_to_success(cluster, cluster.plan("job", workload, star.hosts));
    ASSERT_EQ(only.buffers_in_use(), 0U);
  }
  EXPECT_EQ(only.registry().totals().jobs_admitted, 200U);
}

TEST(Results, AThousandRanks) {
  Cluster cluster(Random(1));
  const Star star(cluster.network(), 1024, 1,
                  [] { return LinkModel{.loss = 0.002, .duplicate = 0.002, .reorder = 0.01}; });
  cluster.add_switch(star.switches[0], {.policy = {.max_chunk_bytes = 256}, .lanes = 2});
  Workload workload(1024, true, Random(2));
  workload.add({.count = 700}, Placement::kInPlace);
  workload.add({.count = 300, .root = 1000, .collective = wire::Collective::kBroadcast});
  run_to_success(cluster, cluster.plan("job", workload, star.hosts));
}

// Passing would mean little if the scenarios never reached the protocol's defences.
TEST(Scenarios, ReachTheDefences) {
  std::map<Verdict, uint64_t> counts = {{Verdict::kDuplicate, 0},
                                        {Verdict::kStaleSequence, 0},
                                        {Verdict::kUnknownJob, 0},
                                        {Verdict::kWrongKey, 0},
                                        {Verdict::kNoSlotMemory, 0}};
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    Scenario scenario{Random(seed)};
    for (int run = 0; run < 4; ++run) run_to_success(scenario.cluster, scenario.random_job("job"));
    for (const Switch& each : scenario.cluster.switches()) {
      for (auto& [verdict, count] : counts) count += each.count(verdict);
      EXPECT_EQ(each.count(Verdict::kBeyondWindow) + each.count(Verdict::kMalformed), 0U);
    }
  }
  for (const auto& [verdict, count] : counts) EXPECT_GT(count, 0U) << name(verdict);
}

TEST(Scenarios, RepeatExactly) {
  const auto end_of_run = [] {
    Scenario scenario(Random(7));
    run_to_success(scenario.cluster, scenario.random_job("job"));
    return scenario.cluster.now();
  };
  EXPECT_EQ(end_of_run(), end_of_run());
}

}  // namespace
}  // namespace weir::sim
