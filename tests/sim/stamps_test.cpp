// Windows that follow the switches' stamps, true or false.
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>

#include "dataplane/base/text.hpp"
#include "tests/sim/scenario.hpp"

namespace weir::sim::stamps_test {
namespace {

using namespace std::chrono_literals;

// Small packets keep the tensors small. Their rate is that of 1500 bytes at 1 Gbit/s.
constexpr uint32_t kMtu = wire::kMinChunkBytes + wire::kHeaderBytes + wire::kIpUdpBytes;
constexpr uint64_t kFrameBytes = kMtu + 38;
constexpr Duration kFrameTime = 12us;
constexpr Duration kSettling = 80ms;
constexpr Duration kMeasured = 80ms;

struct Job {
  uint16_t world;
  bool sees_stamps = true;  // Released ranks and TCP heed none.
};

struct Outcome {
  double queue_frames;  // The 99th percentile.
  double fullness;
  double fairness;  // The slowest job's rate over the fastest's.
};

// The jobs meet on the link to the switch. Each starts once those before it have filled that.
Outcome share(const std::vector<Job>& jobs, Duration delay = 20us) {
  Cluster cluster(Random(1));
  Network& network = cluster.network();
  const Star star(network, 8, 1, [] { return LinkModel{.mtu = kMtu}; });
  Link& link = network.first_link(star.hub, star.switches[0]);
  link.model = {.bits_per_second = 8e9 * kFrameBytes / static_cast<double>(kFrameTime.count()),
                .delay = delay,
                .queue_bytes = 320 * kFrameBytes,
                .mark_bytes = 40 * kFrameBytes,
                .stamps = true};
  Switch& root = cluster.add_switch(star.switches[0], {.mtu = kMtu});

  Ranks ranks;
  for (const auto& [world, sees_stamps] : jobs) {
    const auto first = star.hosts.begin() + std::ssize(ranks);
    Workload workload(world, false, Random(1));
    const uint64_t chunks = 3 * (kSettling + kMeasured) / kFrameTime / world / 2;
    workload.add({.count = chunks * wire::kMinChunkBytes / 8, .dtype = wire::Dtype::kI64},
                 Placement::kInPlace);
    JobPlan job = cluster.plan(fmt::format("job{}", ranks.size()), std::move(workload),
                               {first, first + world});
    for (RankModel& rank : job.ranks) {
      rank.latency = 10us;
      if (sees_stamps) continue;
      network.first_link(star.hub, rank.host).model.rewrites = [](Datagram& datagram) {
        if (std::byte* const field = stamp_in(datagram)) wire::store(field, wire::Telemetry());
      };
    }
    std::ranges::copy(cluster.launch(job), std::back_inserter(ranks));
    cluster.run_for(kSettling / jobs.size());
  }

  const std::vector<jobs::JobView> before = root.registry().jobs(cluster.now());
  const Duration busy_before = link.counters().busy;
  std::vector<uint64_t> queues(1000);
  for (uint64_t& queue : queues) {
    cluster.run_for(kMeasured / queues.size());
    queue = link.backlog_bytes(cluster.now());
  }
  std::vector<double> rates;
  for (const jobs::JobView& job : root.registry().jobs(cluster.now())) {
    rates.push_back(static_cast<double>(job.chunks_closed - before.at(rates.size()).chunks_closed));
  }
  EXPECT_EQ(rates.size(), jobs.size());
  if (rates.empty()) return {};
  for (Rank* rank : ranks) rank->kill();

  std::ranges::sort(queues);
  const Outcome outcome{static_cast<double>(queues[990]) / kFrameBytes,
                        1.0 * (link.counters().busy - busy_before) / kMeasured,
                        std::ranges::min(rates) / std::ranges::max(rates)};
  std::cout << fmt::format("A queue of {:.1f} frames, the link {:.3f} full, fairness {:.2f}\n",
                           outcome.queue_frames, outcome.fullness, outcome.fairness);
  return outcome;
}

TEST(Stamps, KeepTheQueueOfAFullLinkShort) {
  for (const Duration delay : {20us, 1000us}) {
    const Outcome stamped = share({{2}}, delay);
    EXPECT_GT(stamped.fullness, 0.98);
    EXPECT_LT(3 * stamped.queue_frames, share({{2, false}}, delay).queue_frames);
  }
}

// Windows are whole chunks, and here have only two or three.
TEST(Stamps, GiveJobsOfAnySizeAboutOneRate) {
  for (const std::vector<Job>& jobs : {std::vector<Job>{{2}, {2}}, {{3}, {1}}, {{1}, {4}, {2}}}) {
    const Outcome outcome = share(jobs);
    EXPECT_GT(outcome.fairness, 0.7);
    EXPECT_GT(outcome.fullness, 0.98);
    EXPECT_LT(outcome.queue_frames, 30);
  }
}

// It regains its share only as fast as marks allow.
TEST(Stamps, AJobIsNotStarvedByOneThatHeedsOnlyMarks) {
  EXPECT_GT(share({{2}, {2, false}}).fairness, 0.4);
  EXPECT_GT(share({{2, false}, {2}}).fairness, 0.4);
}

// The ranks check every result.
TEST(FalseStamps, NeitherStallAJobNorChangeASum) {
  for_each_seed(30, [](Random random) {
    Scenario scenario(random.fork());
    const Lie lie{random.below<uint8_t>(3)};
    for (const Node host : scenario.star.hosts) {
      Link& link = random.chance(0.5) ? scenario.uplink(host) : scenario.downlink(host);
      link.model.rewrites = [&](Datagram& datagram) { falsify_stamp(datagram, lie, random); };
    }
    const Ranks ranks = scenario.cluster.launch(scenario.random_job("job"));
    scenario.cluster.run_until_exit(ranks);
    expect_success(ranks);
  });
}

TEST(FalseStamps, SlowAJobOnlyWhileTheyCome) {
  constexpr uint64_t kChunks = 2000;
  constexpr Duration kRoundTrip = 1ms;
  Random random(1);
  Cluster cluster(random.fork());
  const Star star(cluster.network(), 2, 1,
                  [&] { return LinkModel{.delay = kRoundTrip / 4, .mtu = kMtu}; });
  cluster.add_switch(star.switches[0], {.policy = {.max_window = 32}, .mtu = kMtu});
  Workload workload(2, false, Random(1));
  for (int call = 0; call < 5; ++call) {
    workload.add({.count = kChunks * wire::kMinChunkBytes / 8, .dtype = wire::Dtype::kI64},
                 Placement::kInPlace);
  }
  JobPlan job = cluster.plan("job", std::move(workload), star.hosts);
  std::vector<Time> starts;
  job.ranks[0].on_call = [&](size_t) { starts.push_back(cluster.now()); };
  cluster.network().first_link(star.hosts[0], star.hub).model.rewrites = [&](Datagram& datagram) {
    if (starts.size() == 2) falsify_stamp(datagram, Lie::kWorst, random);
  };
  const Ranks ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);

  const auto time_of = [&](size_t call) { return starts.at(call + 1) - starts.at(call); };
  EXPECT_GT(time_of(1), 4 * time_of(0));
  EXPECT_LT(time_of(1), 1.1 * kChunks / 2 * kRoundTrip);  // The window never falls below 2.
  EXPECT_LT(time_of(3), 1.05 * time_of(0));
}

}  // namespace
}  // namespace weir::sim::stamps_test
