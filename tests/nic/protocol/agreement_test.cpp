// What every rank must work out alike: ballots, the split of a call, and the pages of a plan.
#include <gmock/gmock.h>

#include <algorithm>
#include <deque>
#include <tuple>

#include "nic/protocol/balance/split.hpp"
#include "nic/protocol/failover/sync.hpp"

namespace weir::host {
namespace {

using testing::ElementsAre;
using wire::RankPlan;

// As a tree does.
void count(std::deque<Ballot>& ballots) {
  for (size_t at = 0; at < wire::kMinChunkBytes; at += sizeof(int32_t)) {
    int32_t highest = INT32_MIN;
    for (Ballot& each : ballots) {
      highest = std::max(highest, wire::load<int32_t>(each.start(0).send + at));
    }
    for (Ballot& each : ballots) wire::store(each.start(0).receive + at, highest);
  }
}

TEST(Ballot, ChangesThePlanOnlyIfAllAreOfferedTheSame) {
  struct Case {
    uint32_t plan_a, offer_a, plan_b, offer_b, outcome;
    bool changes;
  };
  for (const Case& each :
       {Case{1, 2, 1, 2, 2, true}, Case{1, 2, 1, 0, 1, false}, Case{1, 2, 1, 3, 1, false},
        Case{2, 0, 1, 2, 2, false}, Case{2, 3, 1, 3, 3, true}, Case{0, 1, 0, 0, 0, false}}) {
    std::deque<Ballot> ballots;
    ballots.emplace_back(each.plan_a, each.offer_a, 0);
    ballots.emplace_back(each.plan_b, each.offer_b, 0);
    count(ballots);
    for (const Ballot& ballot : ballots) {
      EXPECT_EQ(ballot.plan(), each.outcome);
      EXPECT_EQ(ballot.changes_plan(), each.changes);
    }
  }
}

TEST(Ballot, FindsTheFirstCallThatAnyRankLacksAcrossEveryWrap) {
  for (uint64_t edge = uint64_t{1} << 28; edge <= uint64_t{1} << 33; edge += uint64_t{1} << 28) {
    std::deque<Ballot> ballots;
    for (const uint64_t call : {edge + 30, edge - 2, edge}) ballots.emplace_back(1, 0, call);
    count(ballots);
    for (const Ballot& ballot : ballots) EXPECT_EQ(ballot.first_lacking(), edge - 2);
  }
}

TEST(Ballot, StartsWithNoOpinionAndLetsOneRankBarATree) {
  std::deque<Ballot> ballots;
  ballots.emplace_back(1, 0, 0).trees()[1] = kUnusable;
  ballots.emplace_back(1, 0, 0).trees()[1] = 500;
  count(ballots);
  EXPECT_THAT(ballots[1].trees().first(3), ElementsAre(0, kUnusable, 0));
}

using Span = std::tuple<size_t, uint32_t, uint32_t>;

// Of an allreduce of bytes, in chunks of 256.
std::vector<Span> spans(uint64_t bytes, const Balancer& balancer,
                        const std::vector<RankPlan::Part>& parts = {}) {
  const wire::Call call{.count = bytes, .chunk_bytes = 256, .dtype = wire::Dtype::kU8};
  std::vector<Stretch> stretches;
  split(call, static_cast<uint32_t>(wire::chunk_count(call, 2)), balancer, parts, stretches);
  std::vector<Span> made;
  for (const auto& [tree, first, end] : stretches) made.emplace_back(tree, first, end);
  return made;
}

TEST(Split, FollowsTheSharesAndStartsWithTheLargest) {
  Balancer balancer;
  balancer.reset({1, 2, 1});
  EXPECT_THAT(spans(2048, balancer), ElementsAre(Span{1, 0, 4}, Span{2, 4, 6}, Span{0, 6, 8}));
  EXPECT_THAT(spans(0, balancer), ElementsAre(Span{1, 0, 1}));
}

TEST(Split, FollowsThePartsOnlyForTheWholeModel) {
  Balancer balancer;
  balancer.reset({1, 1});
  const std::vector<RankPlan::Part> parts = {{1000, 1}, {0, 1}, {1048, 0}};
  EXPECT_THAT(spans(2048, balancer, parts),
              ElementsAre(Span{0, 0, 1}, Span{1, 1, 4}, Span{0, 4, 8}));
  EXPECT_THAT(spans(2047, balancer, parts), ElementsAre(Span{0, 0, 4}, Span{1, 4, 8}));
}

TEST(Split, GivesNothingToATreeThatIsOutOfUse) {
  Ballot ballot(1, 0, 0);
  ballot.trees()[0] = kUnusable;
  Balancer balancer;
  balancer.reset({1, 1});
  balancer.apply(ballot.trees(), 0);
  EXPECT_THAT(spans(2048, balancer), ElementsAre(Span{1, 0, 8}));
  EXPECT_THAT(spans(2048, balancer, {{2048, 0}}), ElementsAre(Span{1, 0, 1}, Span{1, 1, 8}));
}

RankPlan plan_of(size_t trees, size_t parts) {
  RankPlan plan;
  while (plan.trees.size() < trees) plan.trees.push_back({.terms = {.key = plan.trees.size()}});
  while (plan.parts.size() < parts) plan.parts.push_back({plan.parts.size(), trees - 1});
  return plan;
}

TEST(PlanPages, CarryTheLargestPlan) {
  const auto plan = from_pages(to_pages(plan_of(wire::kMaxTrees, wire::kMaxParts)));
  ASSERT_TRUE(plan);
  EXPECT_EQ(plan->trees.back().terms.key, wire::kMaxTrees - 1);
  EXPECT_EQ(plan->parts.back().bytes, wire::kMaxParts - 1);
}

TEST(PlanPages, AreRefusedWhenShortOrBeyondALimit) {
  std::vector<wire::PlanPage> pages = to_pages(plan_of(3, 100));
  for (pages.pop_back(); !pages.empty(); pages.pop_back()) EXPECT_FALSE(from_pages(pages));
  EXPECT_FALSE(from_pages(pages));

  RankPlan astray = plan_of(2, 1);
  astray.parts[0].tree = 2;
  for (const RankPlan& bad :
       {plan_of(0, 0), plan_of(wire::kMaxTrees + 1, 0), plan_of(1, wire::kMaxParts + 1), astray}) {
    EXPECT_FALSE(from_pages(to_pages(bad)));
  }
}

}  // namespace
}  // namespace weir::host
