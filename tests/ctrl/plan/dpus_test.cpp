#include "tests/ctrl/plan/support.hpp"

namespace weir::plan {
namespace {

using testing::UnorderedElementsAre;

Fabric behind_dpus(const std::string& job) {
  FabricText text;
  text.node("s", "switch, memory: 64MB");
  text.node("d0", "dpu, memory: 16MB").link("d0", "s").hosts("d0", 0, 1);
  text.node("d1", "dpu, memory: 4MB").link("d1", "s").hosts("d1", 1, 1);
  return text.with_jobs("j: {root: s, " + job + "}");
}

std::vector<std::string> flows_of(const Fabric& fabric, const Options& options = {}) {
  const Plan plan = make_plan(fabric, options);
  std::vector<std::string> flows;
  for (const Flow& flow : plan.jobs[0].trees.at(0).flows) {
    std::string& names = flows.emplace_back();
    for (const NodeId node : flow.path) names += fabric.nodes[node].name + ' ';
    names.pop_back();
  }
  return flows;
}

TEST(Dpus, SumTheirHostsRanksByEveryMethod) {
  const Fabric fabric = behind_dpus("workers: [h0, h1], ranks_per_host: 4");
  for (const Method method : {Method::kFast, Method::kExact, Method::kEcmp}) {
    EXPECT_THAT(flows_of(fabric, {.method = method}),
                UnorderedElementsAre("h0 d0", "d0 s", "h1 d1", "d1 s"));
  }
}

TEST(Dpus, OnlyForwardALoneRank) {
  EXPECT_THAT(flows_of(behind_dpus("workers: [h0, h1, h0]")),
              UnorderedElementsAre("h0 d0", "d0 s", "h1 d1 s"));
}

TEST(Dpus, OnlyForwardPartsThatTheyCannotHold) {
  EXPECT_THAT(flows_of(behind_dpus("workers: [h0, h1], ranks_per_host: 4, parts: [8MB]")),
              UnorderedElementsAre("h0 d0", "d0 s", "h1 d1 s"));
}

TEST(Dpus, StayInTreesThatAreKept) {
  const Fabric fabric = behind_dpus("workers: [h0, h1], ranks_per_host: 4, parts: [3MB]");
  const Plan first = make_plan(fabric, {});
  EXPECT_EQ(make_plan(fabric, {.jobs = {{.kept = first.jobs[0].trees}}}).jobs, first.jobs);
}

}  // namespace
}  // namespace weir::plan
