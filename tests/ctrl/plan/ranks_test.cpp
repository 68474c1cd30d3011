// Aggregators in the ranks, and standby trees.
#include "ctrl/plan/model/problem.hpp"
#include "ctrl/plan/ring.hpp"
#include "tests/ctrl/plan/support.hpp"

namespace weir::plan {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

std::string job_of_hosts(int count, const std::string& keys = "") {
  std::string names = "h0";
  for (int host = 1; host < count; ++host) names += fmt::format(", h{}", host);
  return fmt::format("all: {{workers: [{}]{}}}", names, keys);
}

FabricText two_racks(int hosts_in_each, const std::string& role) {
  FabricText text;
  text.node("left", role).node("right", role).link("left", "right", 40);
  return text.hosts("left", 0, hosts_in_each).hosts("right", hosts_in_each, hosts_in_each);
}

size_t count_in_ranks(const JobPlan& job) {
  return std::ranges::count_if(job.trees, [](const Tree& tree) { return !tree.in_ranks.empty(); });
}

void expect_no_worse_than_rings(const Fabric& fabric, const Plan& plan) {
  constexpr double kSlack = 1e-6;
  double total = 0;
  double slowest = 1e30;
  for (const Ring& ring : rings(fabric)) {
    total += ring.rate_bps;
    slowest = std::min(slowest, ring.rate_bps);
  }
  EXPECT_GE(plan.total_bps(), total * (1 - kSlack));
  EXPECT_GE(plan.slowest_bps(), slowest * (1 - kSlack));
}

void expect_few_levels(const Plan& plan) {
  for (const Tree& tree : plan.jobs[0].trees) {
    for (const Flow& first : tree.flows) {
      uint32_t levels = 0;
      for (const Flow* flow = &first; flow != nullptr; flow = tree.flow_from(flow->parent()))
        ++levels;
      EXPECT_LE(levels, kMostRankLevels);
    }
  }
}

TEST(RankPlanner, MatchesARingOnOneBridgeInFewLevels) {
  for (const int hosts : {2, 3, 8, 17, 64}) {
    SCOPED_TRACE(hosts);
    const Fabric fabric =
        FabricText().node("s", "bridge").hosts("s", 0, hosts).with_jobs(job_of_hosts(hosts));
    const Plan plan = make_plan(fabric);
    expect_no_worse_than_rings(fabric, plan);
    expect_few_levels(plan);
  }
}

// In all but the first, rings fill every host's link and leave little of the uplinks.
TEST(RankPlanner, MatchesRingsAcrossRacks) {
  for (const auto [racks, size, spines, uplink] :
       {std::array{32, 2, 1, 40}, {4, 12, 1, 200}, {8, 4, 1, 100}, {5, 4, 2, 50}, {12, 1, 4, 25}}) {
    SCOPED_TRACE(racks);
    FabricText text;
    for (int spine = 0; spine < spines; ++spine) text.node(fmt::format("s{}", spine), "bridge");
    for (int rack = 0; rack < racks; ++rack) {
      const std::string name = fmt::format("rack{}", rack);
      text.node(name, "bridge").hosts(name, rack * size, size);
      for (int spine = 0; spine < spines; ++spine)
        text.link(name, fmt::format("s{}", spine), uplink);
    }
    const Fabric fabric = text.with_jobs(job_of_hosts(racks * size));
    const Plan plan = make_plan(fabric);
    expect_no_worse_than_rings(fabric, plan);
    expect_few_levels(plan);
  }
}

TEST(RankPlanner, SendsOneCopyAcrossAScarceLink) {
  const Fabric fabric = two_racks(4, "bridge").with_jobs(job_of_hosts(8));
  EXPECT_NEAR(make_plan(fabric).total_bps(), 40 * kGbit, 1e6);
  EXPECT_THAT(refusal(fabric, {.uses_ranks = false}), HasSubstr("nothing can aggregate"));
  EXPECT_THAT(refusal(fabric, {.jobs = {{.uses_ranks = false}}}), HasSubstr("nothing can"));
}

TEST(RankPlanner, KeepsWithinAHostsAggregateRate) {
  FabricText text;
  text.node("s", "bridge").hosts("s", 0, 4, ", aggregate_rate: 5Gbit");
  EXPECT_NEAR(make_plan(text.with_jobs(job_of_hosts(4))).total_bps(), 20 * kGbit, 1e6);
}

TEST(RankPlanner, LeavesRanksAloneWhereSwitchesDoAsWell) {
  const Fabric fabric = two_racks(4, "switch, memory: 1MB").with_jobs(job_of_hosts(8));
  EXPECT_EQ(count_in_ranks(make_plan(fabric).jobs[0]), 0);
}

TEST(RankPlanner, HelpsAServerAndKeepsATreeThatNeedsNoRank) {
  const Fabric fabric = two_racks(4, "bridge").with_jobs(job_of_hosts(7, ", root: h7"));
  EXPECT_NEAR(make_plan(fabric, {.uses_ranks = false}).total_bps(), 10 * kGbit, 1e6);
  const JobPlan job = make_plan(fabric).jobs[0];
  EXPECT_NEAR(job.rate_bps(), 40 * kGbit, 1e6);
  EXPECT_LT(count_in_ranks(job), job.trees.size());
}

TEST(RankPlanner, PutsNoPartsInRanks) {
  const Fabric fabric = two_racks(4, "bridge")
                            .with_jobs(
                                "parts: {workers: [h0, h1, h4], root: h7, parts: [1MB, 1MB]}, "
                                "plain: {workers: [h2, h3, h5, h6], root: h7}");
  const Plan plan = make_plan(fabric);
  EXPECT_EQ(count_in_ranks(plan.jobs[0]), 0);
  EXPECT_GT(count_in_ranks(plan.jobs[1]), 0);
}

constexpr const char* kThreeJobs =
    "a: {workers: [h0, h1, h3, h6], root: h8}, b: {workers: [h2, h4, h5, h7]}, "
    "c: {workers: [h1, h8]}";

TEST(RankPlanner, IsNoWorseThanRingsOnRandomFabrics) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const Fabric fabric = random_leaf_spine(random).with_jobs(kThreeJobs);
    expect_no_worse_than_rings(fabric, make_plan(fabric, {.seed = seed}));
  }
}

TEST(StandbyTrees, LetEveryJobOutliveEitherSpineWithinItsLimit) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const Fabric fabric = random_leaf_spine(random).with_jobs(kThreeJobs);
    const uint32_t limit = seed % 2 == 0 ? 4 : kDefaultTrees;
    for (const JobPlan& job : make_plan(fabric, {.max_trees = limit, .seed = seed}).jobs) {
      for (const NodeId node : shared_switches(job.trees)) {
        EXPECT_THAT(fabric.nodes[node].name, testing::Not(HasSubstr("spine")));
      }
    }
  }
}

TEST(StandbyTrees, CostNoRateAndAvoidEveryRailAndServer) {
  FabricText text;
  text.node("rail0", "bridge").node("rail1", "bridge").hosts("rail0", 0, 2);
  text.link("h0", "rail1", 1).link("h1", "rail1", 1);
  text.node("fast", "host, memory: 1MB").link("fast", "rail0", 200);
  text.node("slow", "host, memory: 1MB").link("slow", "rail1", 1);
  const Fabric fabric = text.with_jobs("j: {workers: [h0, h1], parts: [1KB]}");
  const JobPlan job = make_plan(fabric).jobs[0];
  EXPECT_NEAR(job.rate_bps(), 100 * kGbit, 1e6);
  ASSERT_EQ(job.trees.size(), 2);
  EXPECT_TRUE(job.trees[1].is_standby());
  EXPECT_THAT(shared_switches(job.trees), IsEmpty());
  EXPECT_EQ(make_plan(fabric, {.max_trees = 1}).jobs[0].trees.size(), 1);
}

}  // namespace
}  // namespace weir::plan
