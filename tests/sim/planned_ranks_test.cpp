// A controller's trees whose aggregators run in the job's ranks, in chains and levels.
#include <gmock/gmock.h>

#include <numeric>

#include "tests/sim/outage.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using wire::Cause;

// A planned job in which each tree sums in ranks, and some in a switch too.
class RankFabric : public Outage {
 public:
  RankFabric(Random seeded, Wishes wishes) : Outage(seeded, in_ranks(std::move(wishes))) {
    for (RankModel& rank : job.ranks) rank.settings.rank_trees->own.prefers_switches = 0;
    replan();
  }

  // Tree `n` uses only the switch `n`, which `with_switches` puts into every tree.
  void replan(bool with_switches = false) {
    layout = {};
    for (size_t tree = random.between(2, 3); tree-- > 0;) {
      Switch* const above =
          with_switches || random.chance(0.5) ? &cluster.switches()[layout.trees.size()] : nullptr;
      layout.trees.push_back({.root = random_tree(above),
                              .window = random.pick({2U, 4U, 64U}),
                              .share = random.pick<uint16_t>({1, 1, 3}),
                              .is_elastic = random.chance(0.8)});
    }
    controller->replan(layout);
  }

  bool all_use_the_newest_plan() const {
    return std::ranges::all_of(ranks, [&](const Rank* rank) {
      return !rank->has_exited() && rank->session().trees().version() == controller->version();
    });
  }

 private:
  static Wishes in_ranks(Wishes wishes) {
    wishes.trees = 1;  // That makes three switches.
    wishes.is_reproducible = false;
    wishes.rank_trees = RankTrees::kBeside;
    return wishes;
  }

  // Each rank in turn takes some of the branches so far as its children. Taking one makes a chain.
  Branch random_tree(Switch* middle) {
    std::vector<uint16_t> order(job.ranks.size());
    std::iota(order.begin(), order.end(), 0);
    for (size_t end = order.size(); end > 1; --end)
      std::swap(order[end - 1], order[random.below(end)]);
    const uint16_t below_switch = order[random.below(order.size())];
    std::vector<Branch> loose;
    for (const uint16_t rank : order) {
      const size_t taken = rank == order.back() ? loose.size() : random.below(loose.size() + 1);
      std::vector<Branch> children(loose.end() - static_cast<ptrdiff_t>(taken), loose.end());
      loose.resize(loose.size() - taken);
      loose.push_back(taken == 0 ? Branch{rank} : in_rank(rank, std::move(children)));
      if (middle != nullptr && rank == below_switch)
        loose = {{.children = std::move(loose), .aggregator = middle}};
    }
    return loose.front();
  }
};

void pace(RankFabric& fabric, Duration between_calls) {
  for (RankModel& rank : fabric.job.ranks) {
    rank.compute = [=](size_t) { return between_calls; };
    rank.depth = 1;
  }
}

TEST(PlannedRanks, CarryEveryCollective) {
  for_each_seed(25, [](Random random) {
    RankFabric fabric(random, {.hosts_refuse = random.chance(0.5)});
    fabric.launch();
    fabric.expect_to_finish();
  });
}

TEST(PlannedRanks, WaitForARankThatGetsItsPlanLate) {
  for_each_seed(10, [](Random random) {
    RankFabric fabric(random, {.calls = 3, .is_calm = true});
    fabric.launch();
    const Time until = fabric.cluster.now() + 1s;
    fabric.ranks[random.below(fabric.ranks.size())]->blocks = [&](const Datagram& datagram) {
      return fabric.cluster.now() < until &&
             wire::load<wire::Preamble>(datagram.bytes.data()).type == wire::Type::kPlanRequest;
    };
    fabric.run_until_any([](const Rank* rank) { return rank->calls_finished() != 0; }, 60s);
    for (const Rank* rank : fabric.ranks) {
      for (const host::Tree& tree : rank->session().plan().trees) EXPECT_FALSE(tree.loss());
    }
    fabric.expect_to_finish();
  });
}

TEST(PlannedRanks, LeaveOneByOneWithNoFailure) {
  for_each_seed(15, [](Random random) {
    RankFabric fabric(random, {.calls = 3, .is_calm = true, .hosts_refuse = true});
    fabric.job.ranks[0].leaves = false;
    fabric.launch();
    const Ranks others = without(fabric.ranks, 0);
    fabric.cluster.run_until_exit(others);
    expect_success(others);
    for (const Rank* rank : others) EXPECT_LT(fabric.cluster.now(), rank->outcome_at() + 3s);
    EXPECT_FALSE(fabric.ranks[0]->has_failed()) << fabric.ranks[0]->failure().reason;
    EXPECT_EQ(fabric.ranks[0]->failovers(), 0U);
  });
}

TEST(PlannedRanks, FailOverWhenASwitchBetweenThemDies) {
  for_each_seed(25, [](Random random) {
    RankFabric fabric(random, {.hosts_refuse = random.chance(0.5)});
    fabric.replan(true);
    fabric.run_into_call(fabric.any_call());
    fabric.cluster.switches()[fabric.any_tree()].kill();
    fabric.expect_to_finish();
  });
}

// More plans than a rank has numbers for trees.
TEST(PlannedRanks, MoveFromPlanToPlan) {
  for_each_seed(2, [](Random random) {
    RankFabric fabric(random, {.most_world = 5, .calls = 400, .is_calm = true});
    pace(fabric, 100ms);
    for (RankModel& rank : fabric.job.ranks) rank.settings.sync.calls = 1;
    fabric.run_into_call(1);
    while (fabric.controller->version() < 18) {
      fabric.replan();
      fabric.cluster.run_for(2s);
      ASSERT_TRUE(fabric.all_use_the_newest_plan());
    }
    for (Rank* rank : fabric.ranks) {
      EXPECT_LE(rank->aggregator()->registry().totals().jobs_running,
                1 + fabric.layout.trees.size());
    }
    fabric.expect_to_finish();
  });
}

TEST(PlannedRanks, TellARestartedControllerOfTheirJob) {
  for_each_seed(10, [](Random random) {
    RankFabric fabric(random, {.most_world = 5, .calls = 70, .is_calm = true});
    pace(fabric, 100ms);
    for (RankModel& rank : fabric.job.ranks) rank.settings.sync.calls = 1;
    fabric.run_into_call(1);
    // The ranks hear of this plan, but may not yet use it.
    fabric.replan();
    fabric.cluster.run_for(300ms);
    fabric.controller->restart();
    fabric.cluster.run_for(3s);
    ASSERT_EQ(fabric.controller->version(), 3U);
    EXPECT_TRUE(fabric.all_use_the_newest_plan());
    fabric.expect_to_finish();
  });
}

TEST(PlannedRanks, NameADeadRank) {
  for_each_seed(15, [](Random random) {
    RankFabric fabric(random, {.calls = 70, .is_calm = true, .hosts_refuse = true});
    pace(fabric, 20ms);
    fabric.run_into_call(1);
    const size_t victim = random.below(fabric.ranks.size());
    fabric.ranks[victim]->kill();
    const Time deadline = fabric.cluster.now() + 2s;
    fabric.cluster.run_until_exit(fabric.ranks);
    expect_failure(without(fabric.ranks, victim), {Cause::kPeer}, fmt::format("rank {} ", victim),
                   deadline);
  });
}

TEST(PlannedRanks, NameAFrozenRankBeforeItsLeaseEnds) {
  for_each_seed(25, [](Random random) {
    RankFabric fabric(random, {.most_world = 5, .calls = 10, .is_calm = true});
    pace(fabric, 20ms);
    for (RankModel& rank : fabric.job.ranks) rank.settings.timeout = 3s;
    fabric.run_into_call(1);
    const size_t victim = random.below(fabric.ranks.size());
    fabric.ranks[victim]->stop();
    const Ranks others = without(fabric.ranks, victim);
    fabric.cluster.run_until_exit(others);
    expect_failure(others, {Cause::kPeer}, fmt::format("rank {}[ ,]", victim), kNever);
  });
}

// Two racks of four, joined by one link half as fast as a host's. A ring loads it 1.75 times.
TEST(PlannedRanks, CrossAScarceLinkOnceInLevels) {
  constexpr uint64_t kBytes = 1 << 20;
  const LinkModel link{
      .bits_per_second = 100e6, .delay = 50us, .queue_bytes = 480'000, .mtu = 1500};
  Cluster cluster(Random(1));
  Network& network = cluster.network();
  const std::array racks = {network.add_node(), network.add_node()};
  LinkModel uplink = link;
  uplink.bits_per_second /= 2;
  network.connect(racks[0], racks[1], uplink);
  std::vector<Node> hosts;
  while (hosts.size() < 8) {
    hosts.push_back(network.add_node());
    network.connect(hosts.back(), racks[(hosts.size() - 1) / 4], link);
  }
  const auto rack_at = [](uint16_t first, uint16_t head, std::vector<Branch> below) {
    for (const Branch& leaf : leaves(first, 4)) {
      if (leaf.rank != head) below.push_back(leaf);
    }
    return in_rank(head, std::move(below));
  };
  Layout layout;
  for (uint16_t head = 0; head < 4; ++head) {
    layout.trees.push_back({rack_at(0, head, {rack_at(4, 4 + head, {})}), 32});
  }
  Workload workload(8, false, Random(8));
  for (int call = 0; call < 4; ++call) {
    workload.add({.count = kBytes / 8, .dtype = wire::Dtype::kI64}, Placement::kInPlace);
  }
  JobPlan job = cluster.plan("job", std::move(workload), hosts);
  place_under(cluster.add_controller(racks[0], 1400, layout), job);
  give_rank_trees(job);
  std::vector<Time> starts;
  job.ranks[0].on_call = [&](size_t) { starts.push_back(cluster.now()); };
  uint64_t chunks_across = 0;
  uint64_t polls_across = 0;
  network.first_link(racks[1], racks[0]).model.rewrites = [&](Datagram& datagram) {
    chunks_across += is_data(datagram) && is_chunk(datagram) ? 1 : 0;
    polls_across += header_of(datagram).type == wire::Type::kPoll ? 1 : 0;
  };
  const Ranks ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);
  EXPECT_NEAR(static_cast<double>(chunks_across) / (4.0 * kBytes / 1400), 1, 0.05);
  EXPECT_LT(polls_across, chunks_across / 4);
  // Headers take 9% of the link, so a ring would get at most 0.52.
  const std::chrono::duration<double> time = ranks[0]->outcome_at() - starts.at(1);
  EXPECT_GT(3 * kBytes * 8 / time.count() / uplink.bits_per_second, 0.75);
}

}  // namespace
}  // namespace weir::sim
