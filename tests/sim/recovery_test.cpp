// What reordering, overload and TCP's company cost, in virtual time.
#include <gmock/gmock.h>

#include <deque>
#include <iostream>

#include "dataplane/base/text.hpp"
#include "tests/sim/scenario.hpp"
#include "tests/sim/tcp_flow.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;

// Small packets keep the tensors small. A rate of so many packets is then as on a real network.
constexpr uint32_t kSmallChunk = wire::kMinChunkBytes;
constexpr uint32_t kSmallMtu = kSmallChunk + wire::kHeaderBytes + wire::kIpUdpBytes;
constexpr double kBitsInAPacket = 8 * (kSmallMtu + 38);

Workload sums(uint16_t world, uint32_t calls, uint64_t chunks) {
  Workload workload(world, false, Random(world));
  for (uint32_t call = 0; call < calls; ++call) {
    workload.add({.count = chunks * kSmallChunk / 8, .dtype = wire::Dtype::kI64},
                 Placement::kInPlace);
  }
  return workload;
}

// As the UDP transport has them.
void use_sockets(JobPlan& job) {
  for (RankModel& rank : job.ranks) {
    rank.latency = 50us;
    for (host::TreeSettings& tree : rank.settings.trees) {
      tree.max_in_flight = 2048;
      tree.may_fill_path = true;
      tree.train_bytes = 44 * (kSmallChunk + wire::kHeaderBytes);
    }
  }
}

struct Jittery {
  double packets_per_second;
  Duration delay;  // Of the hop that has the jitter, each way.
  Duration jitter{};
  double loss = 0;
  bool is_between_aggregators = false;
};

struct Cost {
  Duration time;
  double packets;  // All that crossed the hop.
};

// Two ranks make blocking calls of what would be 1 MiB. The first call is part of the time.
Cost cost_of(const Jittery& path, uint64_t seed = 1) {
  constexpr uint32_t kCalls = 8;
  constexpr uint32_t kChunks = 750;
  Cluster cluster{Random(seed)};
  Network& network = cluster.network();
  const Star star(network, 3, 0, [] { return LinkModel{}; });
  const Node far = network.add_node();
  network.connect(star.hub, far,
                  {.bits_per_second = path.packets_per_second * kBitsInAPacket,
                   .delay = path.delay - path.jitter,
                   .jitter = 2 * path.jitter,
                   .loss = path.loss});
  Switch& root = cluster.add_switch(far, {.mtu = kSmallMtu});
  JobPlan job = cluster.plan("job", sums(2, kCalls, kChunks), star.hosts);
  use_sockets(job);
  if (path.is_between_aggregators) {
    const Branch leaf{.children = leaves(0, 2), .aggregator = &cluster.add_switch(star.hub, {})};
    const Layout layout{{{.root = {.children = {leaf}, .aggregator = &root}, .window = 1024}}};
    place_under(cluster.add_controller(star.hosts[2], kSmallChunk, layout), job);
  }
  const Ranks ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);
  const uint64_t crossed = network.first_link(star.hub, far).counters().packets +
                           network.first_link(far, star.hub).counters().packets;
  return {ranks[0]->outcome_at() - std::max(ranks[0]->joined_at(), ranks[1]->joined_at()),
          static_cast<double>(crossed)};
}

double operator/(const Cost& a, const Cost& b) {
  return std::chrono::duration<double>(a.time) / b.time;
}

TEST(Recovery, ReorderingCostsLittleTimeAndFewPackets) {
  for (const bool is_between_aggregators : {false, true}) {
    for (Jittery path : {Jittery{1e6, 10ms, 1ms}, Jittery{1e4, 10ms, 1ms}, Jittery{1e6, 10ms, 5ms},
                         Jittery{1e7, 50us, 20us}, Jittery{1e6, 10ms, 1ms, 0.01}}) {
      path.is_between_aggregators = is_between_aggregators;
      const Cost reordered = cost_of(path);
      const Duration jitter = std::exchange(path.jitter, {});
      const Cost in_order = cost_of(path);
      std::cout << fmt::format("{} us, {} us of jitter, {} loss: {:.2f} of the rate in order\n",
                               path.delay / 1us, jitter / 1us, path.loss, in_order / reordered);
      EXPECT_GT(in_order / reordered, path.loss == 0 ? 0.7 : 0.5);
      EXPECT_LT(reordered.packets, 1.05 * in_order.packets);
    }
  }
}

// A window that took such loss for overflow would shrink to about 12 chunks.
TEST(Recovery, RandomLossKeepsItsRateWithAQueueAndWithNone) {
  for (Jittery path : {Jittery{1e5, 1ms}, Jittery{1e6, 1ms}}) {
    const Cost sound = cost_of(path);
    path.loss = 0.01;
    EXPECT_GT(sound / cost_of(path), 0.4) << path.packets_per_second;
  }
}

struct Starved {
  Duration packet_time;
  uint32_t ring_packets;
  Duration pause{};  // Then it runs for 3 ms.
  uint32_t chunks = 8;
  uint32_t calls = 3;
};

// Many ranks, and a switch that is too slow for them once the calls begin.
struct Crowd {
  static constexpr Duration kGap = 300ms;  // Between calls.

  Crowd(uint16_t world, const Starved& core, Duration timeout = 60s)
      : star(cluster.network(), world, 0, [] { return LinkModel{.delay = 20us}; }),
        slow(cluster.add_switch(star.hub, {.mtu = kSmallMtu,
                                           .packet_time = core.packet_time,
                                           .ring_packets = core.ring_packets})) {
    JobPlan job = cluster.plan("job", sums(world, core.calls, core.chunks), star.hosts);
    use_sockets(job);
    Random random(world);
    for (RankModel& rank : job.ranks) {
      rank.settings.timeout = timeout;
      rank.start_delay = random.up_to(20ms);
      rank.compute = [gap = kGap + random.up_to(20ms)](size_t /*step*/) { return gap; };
    }
    job.ranks[0].on_call = [&](size_t step) {
      if (step == 0 && core.pause != Duration()) starve(core.pause);
    };
    ranks = cluster.launch(job);
    cluster.run_until_exit(ranks);
  }

  void starve(Duration pause) {
    slow.starve(pause);
    cluster.scheduler().after(pause + 3ms, [this, pause] { starve(pause); });
  }

  Cluster cluster{Random(1)};
  const Star star;
  Switch& slow;
  Ranks ranks;
};

// Every packet counts, from the first join to the last heartbeat.
void expect_pace(const Starved& core) {
  constexpr uint16_t kCrowd = 200;
  const Crowd crowd(kCrowd, core);
  expect_success(crowd.ranks);
  const uint32_t needed = kCrowd * core.calls * core.chunks;
  const double packets = static_cast<double>(crowd.slow.arrivals()) / needed;
  const Rank& rank = *crowd.ranks[0];
  const std::chrono::duration<double> time =
      rank.outcome_at() - rank.joined_at() - (core.calls - 1) * Crowd::kGap;
  const double slowdown =
      time / (needed * core.packet_time * ((core.pause + 3ms) / 3ms) + core.calls * core.pause);
  std::cout << fmt::format(
      "{} us a packet, a ring of {}: {:.2f} times the packets, {:.2f} times the time\n",
      core.packet_time / 1us, core.ring_packets, packets, slowdown);
  EXPECT_LT(packets, 3);
  EXPECT_LT(slowdown, 2.5);
}

TEST(Recovery, TwoHundredRanksGoAtAStarvedSwitchsPace) {
  for (const Starved& core :
       {Starved{5us, 16384, 97ms}, Starved{5us, 1024, 97ms}, Starved{2us, 4096, 400ms},
        Starved{30us, 1024}, Starved{200us, 256, 0s, 16}, Starved{200us, 1024, 0s, 16},
        Starved{200us, 8192, 0s, 16}, Starved{100us, 1024, 0s, 100, 1}}) {
    expect_pace(core);
  }
}

TEST(Recovery, AnErrorUnderOverloadSaysSo) {
  for (const uint32_t ring_packets : {16U, 64U, 4096U}) {
    const Crowd crowd(
        50, {.packet_time = 500us, .ring_packets = ring_packets, .pause = 297ms, .chunks = 16}, 8s);
    for (const Rank* rank : crowd.ranks) {
      ASSERT_THAT(rank->failure().reason, testing::HasSubstr("overloaded")) << ring_packets;
      ASSERT_THAT(rank->failure().reason, testing::Not(testing::HasSubstr("MTU")));
    }
  }
}

struct Shared {
  double packets_per_second;
  Duration round_trip;
  uint32_t queue_packets;
  uint16_t ranks = 2;
  uint16_t flows = 2;
  uint16_t lanes = 1;
  bool is_downward = false;  // TCP goes the way of the results.
  Duration span = 30s;
};

// Of a fair share, in which each rank counts as a flow.
struct Shares {
  double weir;
  double tcp;
};

Shares shares_on(const Shared& path, uint64_t seed = 1) {
  Random random(seed);
  Cluster cluster(random.fork());
  Network& network = cluster.network();
  const Star star(network, path.ranks + path.flows, 0, [] { return LinkModel{}; });
  const Node far = network.add_node();
  network.connect(star.hub, far,
                  {.bits_per_second = path.packets_per_second * kBitsInAPacket,
                   .delay = path.round_trip / 2,
                   .queue_bytes = uint64_t{path.queue_packets} * (kSmallMtu + 38)});
  Switch& root = cluster.add_switch(far, {.lanes = path.lanes, .mtu = kSmallMtu});

  const double seconds = std::chrono::duration<double>(path.span).count();
  const double fair = 0.9 * path.packets_per_second * seconds / (path.ranks + path.flows);
  JobPlan job =
      cluster.plan("job", sums(path.ranks, 1, static_cast<uint64_t>(2.2 * fair)), star.hosts);
  use_sockets(job);
  const Ranks ranks = cluster.launch(job);
  cluster.run_for(300ms);
  std::deque<TcpFlow> flows;
  while (flows.size() < path.flows) {
    const Node host = star.hosts[path.ranks + flows.size()];
    flows.emplace_back(network, path.is_downward ? far : host, path.is_downward ? host : far,
                       kSmallMtu);
  }
  // With no stray traffic, a full queue would lock in step with one side.
  const auto packet_time = std::chrono::duration_cast<Duration>(1s / path.packets_per_second);
  const wire::Endpoint stray{address_of(path.is_downward ? far : star.hub), 9};
  const wire::Endpoint sink{address_of(path.is_downward ? star.hub : far), 9};
  const std::function<void()> send_stray = [&] {
    for (uint32_t left = random.between(1, 5); left != 0; --left) {
      network.send({stray, sink, std::vector<std::byte>(kSmallMtu - wire::kIpUdpBytes)});
    }
    cluster.scheduler().after(random.up_to(60 * packet_time), send_stray);
  };
  send_stray();
  const auto so_far = [&] {
    const std::vector<jobs::JobView> jobs = root.registry().jobs(cluster.now());
    Shares shares{jobs.empty() ? 0 : static_cast<double>(jobs[0].chunks_closed) / fair, 0};
    for (const TcpFlow& flow : flows)
      shares.tcp += static_cast<double>(flow.delivered()) / fair / path.flows;
    return shares;
  };
  cluster.run_for(path.span / 10);
  const Shares before = so_far();
  cluster.run_for(path.span);
  const Shares after = so_far();
  for (Rank* rank : ranks) rank->kill();
  return {after.weir - before.weir, after.tcp - before.tcp};
}

// A simulated queue favours the smoother sender more than a real one does, so the bound is loose.
// `tools/compare fair` has the shares against Linux's TCP.
TEST(Recovery, AJobAndTcpShareADropTailLink) {
  for (const Shared& path :
       {Shared{2000, 40ms, 80, 1, 1}, Shared{2000, 2ms, 170, 1, 1}, Shared{2000, 40ms, 80},
        Shared{2000, 40ms, 40}, Shared{2000, 40ms, 160, 2, 2, 4},
        Shared{2000, 40ms, 80, 2, 2, 1, true}}) {
    // With several lanes, one run may be 0.2 off the mean.
    const int runs = path.lanes > 1 ? 4 : 1;
    Shares shares{};
    for (int seed = 1; seed <= runs; ++seed) {
      const Shares once = shares_on(path, seed);
      shares = {shares.weir + once.weir / runs, shares.tcp + once.tcp / runs};
    }
    std::cout << fmt::format("{} ms, a queue of {}: Weir {:.2f}, TCP {:.2f}\n",
                             path.round_trip / 1ms, path.queue_packets, shares.weir, shares.tcp);
    EXPECT_GT(std::min(shares.weir, shares.tcp), 0.6);
  }
}

}  // namespace
}  // namespace weir::sim
