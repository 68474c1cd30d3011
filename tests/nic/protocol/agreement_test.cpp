// What every rank must work out alike: syncs, the split of a call, and the pages of a plan.
#include <gmock/gmock.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <tuple>

#include "nic/protocol/balance/backlogs.hpp"
#include "nic/protocol/balance/cost.hpp"
#include "nic/protocol/balance/segment_sync.hpp"
#include "nic/protocol/balance/split.hpp"
#include "nic/protocol/failover/sync.hpp"

namespace weir::host {
namespace {

using testing::ElementsAre;
using wire::RankPlan;

// As a tree does.
void count(std::deque<Sync>& syncs) {
  for (size_t at = 0; at < wire::kMinChunkBytes; at += sizeof(int32_t)) {
    int32_t highest = INT32_MIN;
    for (Sync& each : syncs) {
      highest = std::max(highest, wire::load<int32_t>(each.start(0).operation.send + at));
    }
    for (Sync& each : syncs) wire::store(each.start(0).operation.receive + at, highest);
  }
}

TEST(Sync, ChangesThePlanOnlyIfAllAreOfferedTheSame) {
  struct Case {
    uint32_t plan_a, offer_a, plan_b, offer_b, outcome;
    bool changes;
  };
  for (const Case& each :
       {Case{1, 2, 1, 2, 2, true}, Case{1, 2, 1, 0, 1, false}, Case{1, 2, 1, 3, 1, false},
        Case{2, 0, 1, 2, 2, false}, Case{2, 3, 1, 3, 3, true}, Case{0, 1, 0, 0, 0, false}}) {
    std::deque<Sync> syncs;
    syncs.emplace_back(each.plan_a, each.offer_a, 0);
    syncs.emplace_back(each.plan_b, each.offer_b, 0);
    count(syncs);
    for (const Sync& sync : syncs) {
      EXPECT_EQ(sync.plan(), each.outcome);
      EXPECT_EQ(sync.changes_plan(), each.changes);
    }
  }
}

TEST(Sync, FindsTheFirstCallThatAnyRankLacksAcrossEveryWrap) {
  for (uint64_t edge = uint64_t{1} << 28; edge <= uint64_t{1} << 33; edge += uint64_t{1} << 28) {
    std::deque<Sync> syncs;
    for (const uint64_t call : {edge + 30, edge - 2, edge}) syncs.emplace_back(1, 0, call);
    count(syncs);
    for (const Sync& sync : syncs) EXPECT_EQ(sync.first_incomplete(), edge - 2);
  }
}

TEST(Sync, StartsWithNoOpinionAndLetsOneRankBarATree) {
  std::deque<Sync> syncs;
  syncs.emplace_back(1, 0, 0).costs()[1] = kUnusable;
  syncs.emplace_back(1, 0, 0).costs()[1] = 500;
  count(syncs);
  EXPECT_THAT(syncs[1].costs().first(3), ElementsAre(0, kUnusable, 0));
}

using Span = std::tuple<size_t, uint32_t, uint32_t>;

// Of an allreduce of bytes, in chunks of 256.
std::vector<Span> spans(uint64_t bytes, const Balancer& balancer,
                        const std::vector<RankPlan::Part>& parts = {}) {
  const wire::Call call{.count = bytes, .chunk_bytes = 256, .dtype = wire::Dtype::kU8};
  std::vector<ChunkRange> ranges;
  split(call, static_cast<uint32_t>(wire::chunk_count(call, 2)), balancer, parts, ranges);
  std::vector<Span> made;
  for (const auto& [tree, first, end] : ranges) made.emplace_back(tree, first, end);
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
  Sync sync(1, 0, 0);
  sync.costs()[0] = kUnusable;
  Balancer balancer;
  balancer.reset({1, 1});
  balancer.choose_trees(sync.costs(), 0);
  EXPECT_THAT(spans(2048, balancer), ElementsAre(Span{1, 0, 8}));
  EXPECT_THAT(spans(2048, balancer, {{2048, 0}}), ElementsAre(Span{1, 0, 1}, Span{1, 1, 8}));
}

TEST(Split, UsesAStandbyTreeOnlyWhileNoOtherIsUsable) {
  Balancer balancer;
  balancer.reset({0, 1, 1});
  EXPECT_THAT(spans(2048, balancer), ElementsAre(Span{1, 0, 4}, Span{2, 4, 8}));
  balancer.choose_trees(std::vector{0, kUnusable, 0}, 1);
  EXPECT_THAT(spans(2048, balancer), ElementsAre(Span{2, 0, 8}));
  balancer.choose_trees(std::vector{0, kUnusable, kUnusable}, 1);
  EXPECT_THAT(spans(2048, balancer), ElementsAre(Span{0, 0, 8}));
  balancer.choose_trees(std::vector{0, 0, kUnusable}, 0);
  EXPECT_THAT(spans(2048, balancer), ElementsAre(Span{1, 0, 8}));
}

using Counts = std::vector<uint32_t>;

TEST(Backlogs, TreesGetWhatMakesThemFinishTogether) {
  EXPECT_THAT(allot(Counts{3, 1, 0}, Counts{0, 0, 0}, 8), ElementsAre(6, 2, 0));
  EXPECT_THAT(allot(Counts{3, 1, 0}, Counts{0, 1, 9}, 7), ElementsAre(6, 1, 0));
  EXPECT_THAT(allot(Counts{3, 1, 0}, Counts{0, 5, 0}, 8), ElementsAre(8, 0, 0));
  EXPECT_THAT(allot(Counts{1, 1, 1}, Counts{0, 0, 0}, 2), ElementsAre(1, 1, 0));
}

TEST(Backlogs, ASegmentLeavesOutATreeThatIsBehind) {
  EXPECT_EQ(segment_size(Counts{1, 1}, Counts{20, 20}, 20), 20U);
  EXPECT_EQ(segment_size(Counts{1, 1}, Counts{20, 90}, 20), 10U);
  // An idle tree with next to no share does not set the level.
  EXPECT_EQ(segment_size(Counts{999, 1}, Counts{40, 0}, 20), 20U);
}

TEST(Backlogs, EveryChunkGetsATreeWhateverTheOutcome) {
  for (const Counts& shares : {Counts{1, 1 << 20}, Counts{1 << 19, 1 << 19}, Counts{0, 1 << 20}}) {
    for (const Counts& backlogs : {Counts{UINT32_MAX, 0}, Counts{0, UINT32_MAX}, Counts{0, 0}}) {
      for (const uint32_t length : {1U, kMostBacklog}) {
        const uint32_t size = segment_size(shares, backlogs, length);
        ASSERT_GT(size, 0U);
        const Counts counts = allot(shares, backlogs, size);
        EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), uint64_t{0}), size);
        EXPECT_TRUE(shares[0] != 0 || counts[0] == 0);
      }
    }
  }
}

TEST(SegmentSync, HasTheOutcomeOfItsFirstCopyToReturn) {
  SegmentSync sync(
      {.costs = std::vector<int32_t>(wire::kMaxTrees), .backlogs = Counts(wire::kMaxTrees)}, 0);
  Transfer& slow = sync.add_copy();
  Transfer& fast = sync.add_copy();
  EXPECT_EQ(fast.pending, 2U);
  EXPECT_FALSE(sync.has_outcome());
  wire::store(fast.operation.receive + tensor_bytes(fast.call()) - sizeof(int32_t), int32_t{7});
  fast.pending = 0;
  ASSERT_TRUE(sync.has_outcome());
  EXPECT_EQ(sync.outcome().backlogs.back(), 7U);
  EXPECT_FALSE(sync.is_over());
  slow.pending = 0;
  EXPECT_TRUE(sync.is_over());
}

RankPlan plan_of(size_t trees, size_t parts) {
  RankPlan plan;
  while (plan.trees.size() < trees)
    plan.trees.push_back({.admit = {.params = {.key = plan.trees.size()}}});
  while (plan.parts.size() < parts) plan.parts.push_back({plan.parts.size(), trees - 1});
  return plan;
}

TEST(PlanPages, CarryTheLargestPlan) {
  const auto plan = from_pages(to_pages(plan_of(wire::kMaxTrees, wire::kMaxParts), wire::kVersion));
  ASSERT_TRUE(plan);
  EXPECT_EQ(plan->trees.back().admit.params.key, wire::kMaxTrees - 1);
  EXPECT_EQ(plan->parts.back().bytes, wire::kMaxParts - 1);
}

TEST(PlanPages, AreRefusedWhenShortOrBeyondALimit) {
  std::vector<wire::PlanPage> pages = to_pages(plan_of(3, 100), wire::kVersion);
  for (pages.pop_back(); !pages.empty(); pages.pop_back()) EXPECT_FALSE(from_pages(pages));
  EXPECT_FALSE(from_pages(pages));

  RankPlan astray = plan_of(2, 1);
  astray.parts[0].tree = 2;
  for (const RankPlan& bad :
       {plan_of(0, 0), plan_of(wire::kMaxTrees + 1, 0), plan_of(1, wire::kMaxParts + 1), astray}) {
    EXPECT_FALSE(from_pages(to_pages(bad, wire::kVersion)));
  }
}

}  // namespace
}  // namespace weir::host
