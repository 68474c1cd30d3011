// How well the protocol uses a network, in virtual time and so the same on every machine.
#include <gtest/gtest.h>

#include <iostream>

#include "tests/sim/scenario.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kTensorBytes = 8 << 20;

Workload one_allreduce(uint16_t world) {
  Workload workload(world, false, Random(world));
  workload.add({.count = kTensorBytes / 8, .dtype = wire::Dtype::kI64}, Placement::kInPlace);
  return workload;
}

double seconds(Duration span) { return std::chrono::duration<double>(span).count(); }

// Of four ranks whose own links are the limit, in bits a second.
double goodput(const LinkModel& host_link) {
  Cluster cluster(Random(1));
  const Star star(cluster.network(), 4, 0, [&] { return host_link; });
  cluster.add_switch(star.hub, {.mtu = host_link.mtu});
  JobPlan job = cluster.plan("job", one_allreduce(4), star.hosts);
  for (RankModel& rank : job.ranks) rank.transmit_queue_bytes = 64 << 10;
  const Ranks ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);
  Time start;
  Time end;
  for (const Rank* rank : ranks) {
    start = std::max(start, rank->joined_at());
    end = std::max(end, rank->outcome_at());
  }
  return 8 * kTensorBytes / seconds(end - start);
}

TEST(Goodput, FillsTheLinkAndSurvivesOnePercentLossEachWay) {
  for (LinkModel link : {LinkModel{.bits_per_second = 1e9, .delay = 50us, .mtu = 1500},
                         LinkModel{.bits_per_second = 25e9, .delay = 10us, .mtu = 1500},
                         LinkModel{.bits_per_second = 100e9, .delay = 5us, .mtu = 4200}}) {
    const double clean = goodput(link);
    link.loss = 0.01;
    const double lossy = goodput(link);
    std::cout << link.bits_per_second / 1e9 << " Gbit/s links: " << clean / 1e9 << " Gbit/s, and "
              << lossy / clean << " of that with loss\n";
    EXPECT_GT(clean, 0.8 * link.bits_per_second);
    EXPECT_GT(lossy, 0.7 * clean);
  }
}

struct FastRun {
  double bits_per_second;
  double loss;
};

// Eight ranks keep eight calls of 1 MiB in flight on two trees, with a round trip of 20 us. Each
// rank has a link to each switch. The rate leaves out the first calls, in which the windows open.
FastRun run_fast(double bits_per_second, Duration packet_time) {
  constexpr uint16_t kWorld = 8;
  constexpr size_t kWarmUp = 8;
  constexpr size_t kCalls = 24;
  constexpr uint64_t kCallBytes = 1 << 20;
  Cluster cluster(Random(1));
  Network& network = cluster.network();
  std::vector<Node> hosts(kWorld);
  std::ranges::generate(hosts, [&] { return network.add_node(); });
  for (int tree = 0; tree < 2; ++tree) {
    const Node node = network.add_node();
    for (const Node host : hosts) {
      network.connect(host, node, {.bits_per_second = bits_per_second / 2, .delay = 10us});
    }
    cluster.add_switch(node, {.packet_time = packet_time});
  }
  Workload workload(kWorld, false, Random(1));
  for (size_t call = 0; call < kWarmUp + kCalls; ++call) {
    workload.add({.count = kCallBytes / 8, .dtype = wire::Dtype::kI64}, Placement::kInPlace);
  }
  JobPlan job = cluster.plan("job", std::move(workload), hosts);
  Time start;
  job.ranks[0].on_call = [&](size_t step) {
    if (step == kWarmUp + 7) start = cluster.now();  // The last call of the warm-up has just ended.
  };
  for (RankModel& rank : job.ranks) {
    rank.depth = 8;
    for (host::TreeSettings& tree : rank.settings.trees) tree.may_fill_path = true;
  }
  const Ranks ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);

  double lost = 0;
  for (const Switch& each : cluster.switches()) lost += static_cast<double>(each.ring_overflows());
  constexpr uint64_t kPackets = kWorld * (kWarmUp + kCalls) * kCallBytes / wire::kMaxChunkBytes;
  const FastRun run{8 * kCalls * kCallBytes / seconds(ranks[0]->outcome_at() - start),
                    lost / kPackets};
  std::cout << bits_per_second / 1e9 << " Gbit/s, " << packet_time.count()
            << " ns a packet: " << run.bits_per_second / 1e9 << " Gbit/s, " << run.loss
            << " lost\n";
  return run;
}

TEST(Goodput, SyncsLeaveFastLinksFull) {
  for (const double rate : {100e9, 400e9})
    EXPECT_GT(run_fast(rate, {}).bits_per_second, 0.9 * rate);
}

TEST(Goodput, ACoreThatIsTheLimitStaysBusyAndLosesLittle) {
  for (const Duration packet_time : {150ns, 1000ns}) {
    const double limit = 2 * 8.0 * wire::kMaxChunkBytes / (8 * seconds(packet_time));
    const FastRun run = run_fast(400e9, packet_time);
    EXPECT_GT(run.bits_per_second, 0.9 * limit);
    EXPECT_LT(run.loss, 0.001);
  }
}

struct Sharing {
  double fairness;  // The slower job's rate over the faster's.
  double fullness;  // The bottleneck's share that carried chunks which were counted.
  double loss;
};

// Two jobs meet on the link to the switch. The second starts once the first has filled it.
Sharing share(const LinkModel& bottleneck, uint16_t second_world) {
  Cluster cluster(Random(1));
  const Star star(cluster.network(), 2 + second_world, 1, [] { return LinkModel{.mtu = 1500}; });
  Link& link = cluster.network().first_link(star.hub, star.switches[0]);
  link.model = bottleneck;
  Switch& only = cluster.add_switch(star.switches[0], {.mtu = 1500});
  const Duration one_tensor = link.time_to_send(2 * kTensorBytes);

  // With no jitter, a full queue would lock in step with one sender.
  const auto launch = [&](const std::string& name, const std::vector<Node>& hosts) {
    JobPlan job = cluster.plan(name, one_allreduce(static_cast<uint16_t>(hosts.size())), hosts);
    for (RankModel& rank : job.ranks) rank.latency = 50us;
    return cluster.launch(job);
  };
  Ranks ranks = launch("first", {star.hosts[0], star.hosts[1]});
  cluster.run_for(one_tensor / 8);
  for (Rank* rank : launch("second", {star.hosts.begin() + 2, star.hosts.end()})) {
    ranks.push_back(rank);
  }
  cluster.run_for(one_tensor / 4);

  const std::vector<jobs::JobView> before = only.registry().jobs(cluster.now());
  const LinkCounters counted = link.counters();
  const Duration span = one_tensor / 2;
  cluster.run_for(span);
  const std::vector<jobs::JobView> after = only.registry().jobs(cluster.now());
  if (before.size() != 2 || after.size() != 2) return {};
  const auto chunks = [&](size_t job) {
    return static_cast<double>(after.at(job).chunks_closed - before.at(job).chunks_closed);
  };
  const double packets = 2 * chunks(0) + second_world * chunks(1);
  const Sharing sharing{
      std::min(chunks(0), chunks(1)) / std::max(chunks(0), chunks(1)),
      packets * seconds(link.time_to_send(1500 + 38)) / seconds(span),
      static_cast<double>(link.counters().overflows - counted.overflows) / packets};
  cluster.run_until_exit(ranks);
  expect_success(ranks);
  std::cout << "2 ranks against " << second_world << ": fairness " << sharing.fairness
            << ", the link " << sharing.fullness << " full, " << sharing.loss << " lost\n";
  return sharing;
}

TEST(Goodput, TwoJobsShareALinkThatMarks) {
  const LinkModel link{
      .bits_per_second = 1e9, .delay = 50us, .queue_bytes = 256'000, .mark_bytes = 60'000};
  // A result is marked if any contribution was, so the job with more ranks sees more marks.
  for (const auto& [world, fairness] : {std::pair<uint16_t, double>{2, 0.8}, {4, 0.6}}) {
    const Sharing sharing = share(link, world);
    EXPECT_GT(sharing.fairness, fairness);
    EXPECT_GT(sharing.fullness, 0.85);
    EXPECT_EQ(sharing.loss, 0);
  }
}

TEST(Goodput, TwoJobsBackOffFromALinkThatOnlyDrops) {
  const Sharing sharing = share({.bits_per_second = 1e9, .delay = 50us, .queue_bytes = 128'000}, 2);
  EXPECT_GT(sharing.fairness, 0.6);
  EXPECT_GT(sharing.fullness, 0.85);
  EXPECT_LT(sharing.loss, 0.05);
}

}  // namespace
}  // namespace weir::sim
