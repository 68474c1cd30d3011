#include <set>

#include "ctrl/plan/model/fair_share.hpp"
#include "ctrl/plan/rate/pricing.hpp"
#include "ctrl/plan/ring.hpp"
#include "tests/ctrl/plan/support.hpp"

namespace weir::plan {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kEight = "all: {workers: [h0, h1, h2, h3, h4, h5, h6, h7]}";
constexpr const char* kTwoJobs =
    "a: {workers: [h0, h1, h3, h6], root: h8}, b: {workers: [h2, h4, h5, h7], root: h1}";

auto is_gbit(double gbit) { return testing::DoubleNear(gbit * kGbit, 1e-5 * gbit * kGbit); }

FabricText spare_server(const std::string& worker_keys) {
  FabricText text;
  text.node("tor", "bridge").node("spare", "host, memory: 64MiB").hosts("tor", 0, 8, worker_keys);
  return text.link("spare", "tor").link("spare", "tor");
}

FabricText dual_rail() {
  FabricText text;
  text.node("rail0", "switch, memory: 1MB").node("rail1", "switch, memory: 1MB");
  return text.hosts("rail0", 0, 2).link("h0", "rail1").link("h1", "rail1");
}

TEST(RatePlanner, SharesRootsAmongASpareServersPortsAndTheWorkers) {
  const Fabric fabric = spare_server(", memory: 8MiB").with_jobs(kEight);
  const Plan plan = make_plan(fabric);
  // The spare carries 2/8 of a link. The rest of each worker's link goes as a ring's does.
  EXPECT_THAT(plan.total_bps(), is_gbit(25 + 75.0 * 8 / 14));
  EXPECT_THAT(plan.bound, is_gbit(25 + 75.0 * 8 / 14));
  EXPECT_THAT(rings(fabric)[0].rate_bps, is_gbit(100.0 * 8 / 14));
  std::set<LinkId> spare_ports;
  for (const Tree& tree : plan.jobs[0].trees) {
    for (const Flow& flow : tree.flows) {
      if (flow.parent() == fabric.node_id("spare")) spare_ports.insert(flow.links.back());
    }
  }
  EXPECT_THAT(spare_ports, ElementsAre(8, 9));
}

TEST(RatePlanner, OneTreeUsesBothPortsOfItsRoot) {
  const Plan plan =
      make_plan(spare_server("").with_jobs(kEight), {.uses_ranks = false, .max_trees = 1});
  EXPECT_THAT(plan.total_bps(), is_gbit(25));
}

TEST(RatePlanner, UsesBothRailsUnlessOneFailsOrOneTreeIsAsked) {
  const Fabric fabric = dual_rail().with_jobs("j: {workers: [h0, h1, h1]}");
  EXPECT_THAT(make_plan(fabric).total_bps(), is_gbit(200));
  EXPECT_THAT(make_plan(fabric, {.jobs = {{.max_trees = 1}}}).total_bps(), is_gbit(100));
  const Plan plan = make_plan(fabric, {.failed_links = {0}});
  ASSERT_EQ(plan.jobs[0].trees.size(), 1);
  const Tree& tree = plan.jobs[0].trees[0];
  EXPECT_THAT(tree.aggregators(), ElementsAre(fabric.node_id("rail1")));
  EXPECT_THAT(tree.children(tree.root), ElementsAre(fabric.node_id("h0"), fabric.node_id("h1")));
  EXPECT_THAT(tree.flow_from(fabric.node_id("h0"))->links, ElementsAre(2));
  EXPECT_THAT(refusal(fabric, {.failed_links = {0, 2}}),
              AllOf(HasSubstr("disconnected"), HasSubstr("'h0'")));
}

TEST(RatePlanner, KeptTreesStayAndMayKeepTheirRates) {
  const Fabric fabric = dual_rail().with_jobs("old: {workers: [h0, h1]}, new: {workers: [h0, h1]}");
  Tree kept = make_plan(fabric, {.max_trees = 1}).jobs[0].trees[0];
  kept.rate_bps = 30 * kGbit;
  const Plan fixed = make_plan(fabric, {.jobs = {{.kept = {kept}, .keep_rates = true}}});
  EXPECT_THAT(fixed.jobs[0].trees, ElementsAre(kept));
  EXPECT_THAT(fixed.jobs[1].rate_bps(), is_gbit(170));
  const Plan shared = make_plan(fabric, {.jobs = {{.kept = {kept}}}});
  EXPECT_EQ(shared.jobs[0].trees.at(0).flows, kept.flows);
  EXPECT_THAT(shared.slowest_bps(), is_gbit(100));
  EXPECT_THAT(refusal(fabric, {.failed_links = kept.flows[0].links, .jobs = {{.kept = {kept}}}}),
              HasSubstr("no working link"));
}

TEST(RatePlanner, TradesTheFloorForTheTotal) {
  // The wide job shares a link with each of the others.
  const Fabric fabric =
      FabricText()
          .node("s", "switch, memory: 1MB")
          .hosts("s", 0, 4)
          .with_jobs(
              "wide: {workers: [h0, h2]}, left: {workers: [h0, h1]}, right: {workers: [h2, h3]}");
  EXPECT_THAT(make_plan(fabric).total_bps(), is_gbit(150));
  EXPECT_THAT(make_plan(fabric, {.min_rate_bps = 10 * kGbit}).total_bps(), is_gbit(190));
  EXPECT_THAT(make_plan(fabric, {.min_rate_bps = 0}).total_bps(), is_gbit(200));
  EXPECT_THAT(refusal(fabric, {.min_rate_bps = 51 * kGbit}),
              AllOf(HasSubstr("51 Gbit/s is impossible"), HasSubstr("'wide'"), HasSubstr("'h0'")));
}

TEST(RatePlanner, ChainsHostsThatNoSwitchJoins) {
  FabricText text;
  for (const char* host : {"a", "b", "c", "d"}) text.node(host, "host, memory: 1MB");
  text.link("a", "c").link("c", "b", 40).link("b", "d");
  EXPECT_THAT(make_plan(text.with_jobs("j: {workers: [a, b, c, d]}")).total_bps(), is_gbit(40));
  EXPECT_TRUE(make_plan(text.with_jobs("j: {workers: [a, a]}")).jobs[0].trees[0].flows.empty());
}

TEST(RatePlanner, FastMeetsItsBoundAndBeatsEcmpOnSmallFabrics) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const Fabric fabric = random_leaf_spine(random).with_jobs(kTwoJobs);
    Options options{.one_way = seed % 2 == 0, .min_rate_bps = 0, .seed = seed};
    const Plan fast = make_plan(fabric, options);
    EXPECT_NEAR(fast.total_bps(), fast.bound, 2e-3 * fast.bound);
    EXPECT_LE(fast.total_bps(), fast.bound * (1 + 1e-6));
    options.method = Method::kEcmp;
    EXPECT_LE(make_plan(fabric, options).total_bps(), fast.total_bps() * (1 + 1e-6));
  }
}

TEST(Pricing, TheDynamicAndTheIntegerProgramAgree) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const Fabric fabric = random_leaf_spine(random).with_jobs(kTwoJobs);
    const Options options{.one_way = true};
    const Problem problem(fabric, options);
    Prices prices(problem.network.capacity().size());
    for (double& price : prices) price = random.unit();
    for (const Job& job : problem.jobs) {
      const Roles roles = problem.roles(job);
      const Embedding dynamic = embed(problem.network, job, roles, prices, every_group(job));
      const Embedding integer = cheapest_tree(problem.network, job, roles, prices, 600);
      EXPECT_NEAR(dynamic.cost, integer.cost, 1e-6);
      EXPECT_NEAR(cost_of(problem.load_of(job, dynamic.tree), prices), dynamic.cost, 1e-9);
      EXPECT_NEAR(cost_of(problem.load_of(job, integer.tree), prices), dynamic.cost, 1e-6);
    }
  }
}

TEST(FairShare, GivesWhatOneCannotUseToTheRest) {
  EXPECT_THAT(fair_rates({{{0, 1}, {1, 1}}, {{0, 1}}, {{1, 2}}}, {2, 9}), ElementsAre(1, 1, 4));
}

}  // namespace
}  // namespace weir::plan
