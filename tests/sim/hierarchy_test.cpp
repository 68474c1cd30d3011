// Jobs on a controller's trees, of any depth.
#include <gtest/gtest.h>

#include "dataplane/base/text.hpp"
#include "tests/sim/fabric.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using aggregate::Memory;
using wire::Cause;
using wire::Collective;

constexpr uint32_t kChunk = wire::kMinChunkBytes;
// For calls that were still finishing, for late packets, and for news to cross a lossy network.
constexpr Duration kDeepSlack = 6s;

TEST(Hierarchy, GivesExactResults) {
  for_each_seed(100, [](Random random) {
    Fabric fabric(random, {.least_world = 1});
    fabric.launch();
    fabric.expect_to_finish();
  });
}

TEST(Hierarchy, ChangesPlansUnderRunningCalls) {
  for_each_seed(20, [](Random random) {
    Fabric fabric(random, {.calls = 100});
    for (RankModel& rank : fabric.job.ranks) rank.think = 30ms;
    fabric.run_into_call(fabric.random.below(40U));
    for (uint32_t plans = fabric.random.between(1, 6); plans != 0; --plans) {
      fabric.controller->replan(fabric.random_layout());
      fabric.cluster.run_for(fabric.random.up_to(600ms));
    }
    fabric.expect_to_finish();
  });
}

TEST(Hierarchy, FreesAPlansTreesOnceTheJobHasTheNext) {
  for_each_seed(10, [](Random random) {
    Fabric fabric(random, {.calls = 100});
    for (RankModel& rank : fabric.job.ranks) {
      rank.think = 200ms;
      rank.leaves = false;
    }
    fabric.run_into_call(0);
    const uint32_t before = fabric.cluster.trees_running();
    fabric.controller->replan(fabric.random_layout());
    const uint32_t added = fabric.cluster.trees_running() - before;
    fabric.cluster.run_for(40s);
    EXPECT_EQ(fabric.cluster.trees_running(), added);
    for (const Rank* rank : fabric.ranks) EXPECT_EQ(rank->calls_finished(), 100U);
  });
}

TEST(Hierarchy, OutlivesItsController) {
  for_each_seed(10, [](Random random) {
    Fabric fabric(random, {.calls = 40});
    for (RankModel& rank : fabric.job.ranks) rank.think = 1s;
    fabric.run_into_call(1);
    // Perhaps when only some ranks have the next plan.
    if (fabric.random.chance(0.5)) fabric.controller->replan(fabric.random_layout());
    fabric.cluster.run_for(fabric.random.up_to(250ms));
    fabric.controller->is_silent = true;
    fabric.expect_to_finish();
  });
}

// The victim never makes the last call, so the job cannot finish.
void for_each_failed_switch(const std::function<void(Fabric&, size_t, const std::string&)>& test) {
  for_each_seed(15, [&](Random random) {
    Fabric fabric(random, {.calls = 6});
    const size_t victim = fabric.random.below(fabric.job.ranks.size());
    fabric.job.ranks[victim].calls = 5;
    fabric.job.ranks[victim].leaves = false;
    test(fabric, victim, fmt::format("(^|[^y] )rank {}[ ,]", victim));
    fabric.cluster.expect_nothing_left();
  });
}

void expect_soon(Fabric& fabric, const Ranks& ranks, const std::vector<Cause>& causes,
                 const std::string& reason, Duration within) {
  const Time deadline = fabric.cluster.now() + within + kDeepSlack;
  fabric.cluster.run_until_exit(ranks);
  expect_failure(ranks, causes, reason, deadline);
}

TEST(Hierarchy, NamesARankThatDied) {
  for_each_failed_switch([](Fabric& fabric, size_t victim, const std::string& blame) {
    fabric.run_into_call(fabric.random.below(5U));
    fabric.ranks[victim]->kill();
    expect_soon(fabric, without(fabric.ranks, victim), {Cause::kPeer}, blame + ".*silent",
                std::min(fabric.lease, fabric.timeout));
  });
}

TEST(Hierarchy, NamesARankThatAborted) {
  for_each_failed_switch([](Fabric& fabric, size_t victim, const std::string& blame) {
    fabric.run_into_call(fabric.random.below(5U));
    fabric.ranks[victim]->abort("out of memory");
    expect_soon(fabric, without(fabric.ranks, victim), {Cause::kPeer},
                blame + "aborted.*out of memory", 0s);
  });
}

TEST(Hierarchy, NamesARankThatLeft) {
  for_each_failed_switch([](Fabric& fabric, size_t victim, const std::string& blame) {
    fabric.job.ranks[victim].leaves = true;
    fabric.launch();
    fabric.cluster.run_until_exit({fabric.ranks[victim]});
    expect_soon(fabric, without(fabric.ranks, victim), {Cause::kPeer}, blame + "left the job", 0s);
  });
}

TEST(Hierarchy, NamesARankThatNeverMakesTheCall) {
  for_each_failed_switch([](Fabric& fabric, size_t /*victim*/, const std::string& blame) {
    fabric.run_into_call(4);
    expect_soon(fabric, fabric.ranks, {Cause::kTimeout}, blame + ".*has not made the call",
                fabric.timeout);
  });
}

TEST(Hierarchy, AJobStartsWithNoWaitAtEachLevel) {
  for_each_seed(20, [](Random random) {
    Fabric fabric(random, {.calls = 1, .is_calm = true});
    for (RankModel& rank : fabric.job.ranks) rank.start_delay = 0s;
    for (Node node = 0; node <= fabric.star.switches.back(); ++node)
      fabric.uplink(node).model.loss = fabric.downlink(node).model.loss = 0;
    for (Switch& each : fabric.cluster.switches()) each.knows_every_path = true;
    const Time start = fabric.cluster.now();
    fabric.run_into_call(0);
    for (const Rank* rank : fabric.ranks) {
      EXPECT_TRUE(rank->joined_at() < start + 50ms) << in_seconds(rank->joined_at() - start);
      EXPECT_EQ(rank->failovers(), 0);
    }
    fabric.expect_to_finish();
  });
}

TEST(Hierarchy, NamesTwoRanksThatDisagree) {
  for_each_failed_switch([](Fabric& fabric, size_t victim, const std::string& /*blame*/) {
    const bool is_barrier = fabric.job.workload->steps()[4].call.collective == Collective::kBarrier;
    fabric.job.ranks[victim].wrong_calls[4] = {.collective = is_barrier ? Collective::kAllreduce
                                                                        : Collective::kBarrier};
    fabric.launch();
    expect_soon(fabric, fabric.ranks, {Cause::kMismatch},
                fmt::format("disagree on call 5:.* rank {} called", victim), 0s);
  });
}

TEST(Hierarchy, NamesARankWhoseChunksAreBlocked) {
  for_each_failed_switch([](Fabric& fabric, size_t victim, const std::string& blame) {
    RankModel& model = fabric.job.ranks[victim];
    model.calls = SIZE_MAX;
    model.think = 100ms;
    fabric.run_into_call(0);
    fabric.ranks[victim]->blocks = is_data;
    expect_soon(fabric, fabric.ranks, {Cause::kTimeout},
                blame + ".*(blocked|has not made the call)", fabric.timeout);
  });
}

// Two levels on a clean network: each rack's aggregator has consecutive ranks.
struct Racks {
  Racks(uint16_t racks, uint16_t size, const SwitchModel& rack_model, const LinkModel& link = {})
      : star(cluster.network(), racks * size, racks + 1, [&] { return link; }) {
    root.aggregator = &cluster.add_switch(star.switches[racks], {{.max_chunk_bytes = kChunk}});
    for (uint16_t rack = 0; rack < racks; ++rack) {
      root.children.push_back({.children = leaves(rack * size, size),
                               .aggregator = &cluster.add_switch(star.switches[rack], rack_model)});
    }
  }

  JobPlan plan(Workload workload, const Layout& layout) {
    JobPlan job = cluster.plan("job", std::move(workload), star.hosts);
    place_under(cluster.add_controller(star.hub, kChunk, layout), job);
    return job;
  }

  static uint64_t bytes_in(const Branch& branch) {
    return branch.aggregator->registry().totals().bytes_in;
  }

  Cluster cluster{Random(1)};
  const Star star;
  Branch root;
};

TEST(Parts, ARankThatIsAheadSendsThemWithoutWaiting) {
  constexpr uint64_t kChunks = 3000;
  constexpr uint64_t kBytes = kChunks * kChunk;
  Racks racks(2, 2, {{.max_chunk_bytes = kChunk}}, {.loss = 0.01});
  for (Branch& rack : racks.root.children) {
    rack.memory = Memory::kPart;
    rack.part_chunks = kChunks;
  }
  const Layout::Tree tree{.root = racks.root, .window = 4096, .uses_acks = true};
  Workload workload(4, false, Random(2));
  workload.follow(racks.root);
  workload.add({.count = kBytes / 4}, Placement::kInPlace);
  JobPlan job = racks.plan(workload, {{tree, tree}, {{kBytes - 1000, 1}, {1000, 0}}});
  for (size_t rank = 1; rank < 4; ++rank) job.ranks[rank].first_call_delay = 1s;

  const Ranks ranks = racks.cluster.launch(job);
  racks.cluster.run_for(900ms);
  EXPECT_GE(Racks::bytes_in(racks.root.children[0]), kBytes * 99 / 100);
  racks.cluster.run_until_exit(ranks);
  expect_success(ranks);
  // The racks passed nothing on unsummed. The rest is syncs.
  EXPECT_LE(Racks::bytes_in(racks.root), 2 * kBytes + 16 * kChunk);
}

TEST(SharedPool, PassesOnWhatDoesNotFitAndCountsItOnce) {
  constexpr uint64_t kBytes = uint64_t{400} * kChunk;
  Racks racks(2, 4,
              {{.memory_bytes = uint64_t{4} * wire::slot_bytes(kChunk), .max_chunk_bytes = kChunk}},
              {.loss = 0.02, .duplicate = 0.05, .reorder = 0.05});
  for (Branch& rack : racks.root.children) rack.memory = Memory::kShared;
  Workload workload(8, false, Random(2));
  workload.add({.count = kBytes / 4, .dtype = wire::Dtype::kI32});
  const Ranks ranks = racks.cluster.launch(racks.plan(workload, {{{racks.root, 64}}}));
  racks.cluster.run_until_exit(ranks);
  expect_success(ranks);
  // More than two racks' sums, and less than eight ranks' chunks.
  EXPECT_GT(Racks::bytes_in(racks.root), 2 * kBytes + kBytes / 8);
  EXPECT_LT(Racks::bytes_in(racks.root), 8 * kBytes);
  racks.cluster.expect_nothing_left();
}

// A rack's ACKs must not hide the queue before the root from the ranks that are ahead.
TEST(SharedPool, RanksThatAreAheadDoNotFloodTheRoot) {
  constexpr uint64_t kBytes = uint64_t{2000} * kChunk;
  Racks racks(
      2, 4, {{.memory_bytes = uint64_t{300} * wire::slot_bytes(kChunk), .max_chunk_bytes = kChunk}},
      {.bits_per_second = 20e6, .queue_bytes = 100'000});
  for (Branch& rack : racks.root.children) rack.memory = Memory::kShared;
  Workload workload(8, false, Random(2));
  for (int call = 0; call < 2; ++call)
    workload.add({.count = kBytes / 4, .dtype = wire::Dtype::kI32});
  JobPlan job = racks.plan(workload, {{{.root = racks.root, .window = 2048, .uses_acks = true}}});
  for (size_t rank = 0; rank < 8; ++rank) {
    job.ranks[rank].first_call_delay = rank * 40ms;
    job.ranks[rank].think = 300ms;
    job.ranks[rank].settings.trees[0].max_in_flight = 16;
  }
  const Ranks ranks = racks.cluster.launch(job);
  racks.cluster.run_until_exit(ranks);
  expect_success(ranks);
  const Node root = racks.root.aggregator->node();
  EXPECT_EQ(racks.cluster.network().first_link(racks.star.hub, root).counters().overflows, 0U);
}

// The rack asks its ranks for each chunk again, and neither may take the other for merely late.
TEST(SharedPool, FailsOverSoonWhenAllThatPassesIsLost) {
  for_each_seed(10, [](Random random) {
    Racks racks(1, 2, {{.memory_bytes = 0, .max_chunk_bytes = kChunk}});
    Branch& rack = racks.root.children[0];
    rack.memory = Memory::kShared;
    const Branch spare{.children = leaves(0, 2), .aggregator = racks.root.aggregator};
    Workload workload(2, false, random.fork());
    workload.add({.count = 40 * kChunk / 4, .dtype = wire::Dtype::kI32});
    JobPlan job = racks.plan(workload, {{{.root = racks.root}, {.root = spare}}});
    for (RankModel& rank : job.ranks) {
      rank.first_call_delay = 1s + random.up_to(20ms);
      rank.latency = random.up_to(300us);
    }
    const Ranks ranks = racks.cluster.launch(job);
    racks.cluster.run_for(900ms);
    racks.cluster.network().first_link(rack.aggregator->node(), racks.star.hub).model.blocks =
        [](const Datagram& datagram) {
          return wire::load<wire::Preamble>(datagram.bytes.data()).type ==
                 wire::Type::kContribution;
        };
    racks.cluster.run_until_exit(ranks);
    expect_success(ranks);
    for (const Rank* rank : ranks) {
      const Duration took = rank->outcome_at() - rank->joined_at() - 1s;
      ASSERT_TRUE(took < 600ms) << "it took " << in_seconds(took);
    }
  });
}

TEST(Hierarchy, FailsOverSoonFromBelowWideRacks) {
  Racks racks(2, 48, {{.max_chunk_bytes = kChunk}});
  const Branch spare{.children = leaves(0, 96), .aggregator = racks.root.children[0].aggregator};
  Workload workload(96, false, Random(2));
  workload.add({.count = 1});
  JobPlan job = racks.plan(workload, {{{.root = racks.root, .share = 9}, {.root = spare}}});
  for (RankModel& rank : job.ranks) rank.first_call_delay = 1s;
  const Ranks ranks = racks.cluster.launch(job);
  racks.cluster.run_for(900ms);
  racks.root.aggregator->kill();
  racks.cluster.run_until_exit(ranks);
  expect_success(ranks);
  for (const Rank* rank : ranks) ASSERT_LT(rank->outcome_at() - rank->joined_at(), 1s + 500ms);
}

TEST(Hierarchy, HasThreeLevelsAndAThousandRanks) {
  Cluster cluster(Random(1));
  const Star star(cluster.network(), 1024, 1 + 4 + 32, [] {
    return LinkModel{.loss = 0.005, .duplicate = 0.002, .reorder = 0.01, .ghost = 0.001};
  });
  auto node = star.switches.begin();
  const auto add = [&] {
    return &cluster.add_switch(*node++, {.policy = {.max_chunk_bytes = kChunk}, .lanes = 2});
  };
  Branch root{.aggregator = add()};
  for (uint16_t first = 0; first < 1024; first += 32) {
    if (first % 256 == 0) root.children.push_back({.aggregator = add()});
    root.children.back().children.push_back({.children = leaves(first, 32), .aggregator = add()});
  }
  Workload workload(1024, true, Random(2));
  workload.follow(root);
  workload.add({.count = 700}, Placement::kInPlace);
  workload.add({.count = 200, .dtype = wire::Dtype::kBf16, .op = wire::Op::kAvg});
  workload.add({.count = 100, .dtype = wire::Dtype::kI32, .op = wire::Op::kAvg});
  workload.add({.count = 300, .root = 1000, .collective = Collective::kBroadcast});
  JobPlan job = cluster.plan("job", workload, star.hosts);
  place_under(cluster.add_controller(star.hub, kChunk, {{{.root = root, .window = 4, .lanes = 2}}}),
              job);
  const Ranks ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);
}

}  // namespace
}  // namespace weir::sim
