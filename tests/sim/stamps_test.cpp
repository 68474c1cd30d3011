// Windows that follow the switches' stamps, true or false.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <iostream>
#include <variant>

#include "dataplane/base/text.hpp"
#include "tests/sim/scenario.hpp"
#include "tests/sim/tcp_flow.hpp"

namespace weir::sim::stamps_test {
namespace {

using namespace std::chrono_literals;

// Small packets keep the tensors small. Their rate is that of 1500 bytes at 1 Gbit/s.
constexpr uint32_t kMtu = wire::kMinChunkBytes + wire::kHeaderBytes + wire::kIpUdpBytes;
constexpr uint64_t kFrameBytes = kMtu + 38;
constexpr Duration kFrameTime = 12us;

struct Path {
  Duration delay = 20us;
  uint64_t queue_frames = 320;
  Duration span = 80ms;  // For the senders to settle, and then again to measure them.
};

struct Job {
  uint16_t world;
  bool sees_stamps = true;
};

// A job, or a TCP flow.
using Sender = std::variant<Job, TcpFlow::Habits>;

struct Outcome {
  double queue_frames;  // The 99th percentile.
  double fullness;
  double fairness;  // The slowest sender's rate over the fastest's.
};

// The senders meet on the link to the switch. Each starts once those before it have filled that.
Outcome share(const std::vector<Sender>& senders, const Path& path = {}) {
  Cluster cluster(Random(1));
  Network& network = cluster.network();
  const Star star(network, 8, 1, [] { return LinkModel{.mtu = kMtu}; });
  Link& link = network.first_link(star.hub, star.switches[0]);
  link.model = {.bits_per_second = 8e9 * kFrameBytes / static_cast<double>(kFrameTime.count()),
                .delay = path.delay,
                .queue_bytes = path.queue_frames * kFrameBytes,
                .mark_bytes = 40 * kFrameBytes,
                .stamps = true};
  Switch& root = cluster.add_switch(star.switches[0], {.mtu = kMtu});

  Ranks ranks;
  std::deque<TcpFlow> flows;
  for (const Sender& sender : senders) {
    if (const auto* habits = std::get_if<TcpFlow::Habits>(&sender)) {
      flows.emplace_back(network, star.hosts.back(), star.switches[0], kMtu, *habits);
      cluster.run_for(path.span / senders.size());
      continue;
    }
    const auto [world, sees_stamps] = std::get<Job>(sender);
    const auto first = star.hosts.begin() + std::ssize(ranks);
    Workload workload(world, false, Random(1));
    const uint64_t chunks = 3 * path.span / kFrameTime / world;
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
    cluster.run_for(path.span / senders.size());
  }

  const auto packets_so_far = [&] {
    std::vector<double> packets;
    for (const jobs::JobView& job : root.registry().jobs(cluster.now()))
      packets.push_back(static_cast<double>(job.chunks_closed));
    for (const TcpFlow& flow : flows) packets.push_back(static_cast<double>(flow.delivered()));
    return packets;
  };
  const std::vector<double> before = packets_so_far();
  const Duration busy_before = link.counters().busy;
  std::vector<uint64_t> queues(1000);
  for (uint64_t& queue : queues) {
    cluster.run_for(path.span / queues.size());
    queue = link.backlog_bytes(cluster.now());
  }
  std::vector<double> rates = packets_so_far();
  for (size_t index = 0; index < rates.size(); ++index) rates[index] -= before.at(index);
  EXPECT_EQ(rates.size(), senders.size());
  if (rates.empty()) return {};
  for (Rank* rank : ranks) rank->kill();

  std::ranges::sort(queues);
  const Outcome outcome{static_cast<double>(queues[990]) / kFrameBytes,
                        1.0 * (link.counters().busy - busy_before) / path.span,
                        std::ranges::min(rates) / std::ranges::max(rates)};
  std::cout << fmt::format("A queue of {:.1f} frames, the link {:.3f} full, packets {}\n",
                           outcome.queue_frames, outcome.fullness, fmt::join(rates, " "));
  return outcome;
}

TEST(Stamps, KeepTheQueueOfAFullLinkShort) {
  for (const Duration delay : {20us, 1000us}) {
    const Outcome stamped = share({Job{2}}, {delay});
    EXPECT_GT(stamped.fullness, 0.98);
    EXPECT_LT(3 * stamped.queue_frames, share({Job{2, false}}, {delay}).queue_frames);
  }
}

// Windows are whole chunks, and here have only two or three.
TEST(Stamps, GiveJobsOfAnySizeAboutOneRate) {
  for (const std::vector<Sender>& jobs :
       {std::vector<Sender>{Job{2}, Job{2}}, {Job{3}, Job{1}}, {Job{1}, Job{4}, Job{2}}}) {
    const Outcome outcome = share(jobs);
    EXPECT_GT(outcome.fairness, 0.8);
    EXPECT_GT(outcome.fullness, 0.98);
    EXPECT_LT(outcome.queue_frames, 24);
  }
}

double fairness_beside(TcpFlow::Habits tcp, const Path& path = {}) {
  return std::min(share({Job{1}, tcp}, path).fairness, share({tcp, Job{1}}, path).fairness);
}

TEST(Stamps, AJobKeepsItsShareBesideTcpThatStaysBelowTheMarks) {
  EXPECT_GT(fairness_beside({.most_window = 20}), 0.7);
}

TEST(Stamps, AJobKeepsItsShareBesideTcpThatHeedsMarks) {
  EXPECT_GT(fairness_beside({.uses_ecn = true}), 0.7);
}

// Every packet is marked, and shares even out only over several overflows.
TEST(Stamps, AJobKeepsItsShareBesideTcpThatHeedsOnlyLoss) {
  EXPECT_GT(fairness_beside({}, {.queue_frames = 100, .span = 400ms}), 0.7);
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
