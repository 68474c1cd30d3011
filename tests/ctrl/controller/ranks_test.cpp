// A controller's trees that sum in the job's own ranks.
#include "nic/aggregator/planned_tree.hpp"
#include "tests/ctrl/controller/cluster.hpp"

namespace weir::controller {
namespace {

using namespace std::chrono_literals;

// Leaves that only forward, and one server for all.
std::string dumb_leaves(const std::string& more = "") { return leaf_spine(more, "gpus: 0"); }
const std::vector<std::string> kFourRanks = {"10.0.0.2", "10.0.1.2", "10.0.0.3", "10.0.0.2"};
const wire::Join kWithAggregator{.aggregator_port = 5000};

size_t count_in_ranks(const wire::RankPlan& plan) {
  return std::ranges::count_if(plan.trees, &wire::RankPlan::Tree::needs_ranks);
}

TEST(TreesInRanks, RanksGetTheirAggregatorsPartsAndATreeThatNeedsNone) {
  Cluster cluster(dumb_leaves());
  const auto ranks = cluster.join("job", kFourRanks, kWithAggregator);
  std::vector<wire::RankPlan> plans;
  for (ScriptedRank* rank : ranks) plans.push_back(cluster.plan_of(*rank));
  EXPECT_GT(count_in_ranks(plans[0]), 0);
  EXPECT_LT(count_in_ranks(plans[0]), plans[0].trees.size());
  EXPECT_THAT(plans[3].aggregators, testing::IsEmpty());  // Rank 0 is first on its host.
  for (const wire::RankPlan& plan : plans) {
    for (const auto& part : plan.aggregators) {
      const jobs::Installation own = host::installation_of(plan.trees.at(part.tree).admit, part);
      EXPECT_EQ(jobs::find_fault(own, wire::kMaxChunkBytes, 1), "");
    }
    for (size_t index = 0; index < plan.trees.size(); ++index) {
      const wire::RankPlan::Tree& tree = plan.trees[index];
      if (!tree.parent_rank) continue;
      EXPECT_EQ(tree.parent_port, 5000);
      EXPECT_EQ(tree.parent_address, ranks[*tree.parent_rank]->address);
      const auto& parts = plans[*tree.parent_rank].aggregators;
      const auto part = std::ranges::find(parts, index, &wire::RankPlan::Aggregator::tree);
      ASSERT_NE(part, parts.end());
      EXPECT_EQ(part->children.at(tree.admit.child).nonce, tree.admit.nonce);
    }
  }
}

TEST(TreesInRanks, RanksThatCannotAggregateGetTreesOfSwitches) {
  wire::Join old = kOldJoin;
  old.aggregator_port = 5000;
  for (const wire::Join& model :
       {wire::Join{}, old, wire::Join{.reproducible = 1, .aggregator_port = 5000}}) {
    Cluster cluster(dumb_leaves());
    EXPECT_TRUE(cluster.join("job", kFourRanks, model)[0]->is_admitted);
    EXPECT_FALSE(cluster.reconciler->snapshot().at(1).newest().needs_ranks());
  }
}

TEST(TreesInRanks, RanksThatCannotReachEachOtherGetTreesOfSwitchesForAWhile) {
  Cluster cluster(dumb_leaves());
  ScriptedRank& rank = *cluster.join("job", kFourRanks, kWithAggregator)[0];
  rank.lost_trees = 1;
  cluster.pass(4s);
  rank.lost_trees = 0;
  cluster.pass(8s);
  EXPECT_EQ(count_in_ranks(cluster.plan_of(rank)), 0);
  cluster.now += 290s;
  cluster.pass(4s);
  EXPECT_GT(count_in_ranks(cluster.plan_of(rank)), 0);
}

TEST(TreesInRanks, AJobWithOnlyItsRanksTriesThemAgainAndOutlivesItsPathToTheController) {
  Cluster cluster(dumb_leaves());
  cluster.switches.silent = {kServer};
  const auto ranks = cluster.join("job", kFourRanks, kWithAggregator);
  ranks[0]->lost_trees = 1;
  cluster.pass(4s);
  EXPECT_EQ(ranks[0]->plan, 2);
  for (const bool is_silent : {true, false}) {
    for (ScriptedRank* rank : ranks) rank->is_silent = is_silent;
    cluster.pass(is_silent ? 13s : 1s);
    EXPECT_GT(cluster.switches.things_held(), 0);  // Its pins.
  }
  EXPECT_EQ(ranks[0]->failure, "");
  EXPECT_EQ(ranks[0]->plan, 3);
}

TEST(TreesInRanks, ARestartTakesOverAJobThatAggregatesInItsRanks) {
  Cluster cluster(dumb_leaves());
  ScriptedRank& rank = *cluster.join("job", kFourRanks, kWithAggregator)[0];
  cluster.restart();
  cluster.pass(3s);
  EXPECT_EQ(cluster.rank_server->jobs(cluster.now).size(), 1);
  EXPECT_GT(count_in_ranks(cluster.plan_of(rank)), 0);
}

TEST(TreesInRanks, RanksRootAJobWhoseNamedRootIsOut) {
  Cluster cluster(leaf_spine("jobs: {job: {workers: [h0], root: h3}}", "memory: 4MiB"));
  cluster.switches.silent = {kServer};
  const auto unable = cluster.join("job", kFourRanks);
  cluster.pass(6s);
  EXPECT_THAT(unable[0]->failure, testing::HasSubstr("it has no root left"));

  ASSERT_TRUE(cluster.join("job", kFourRanks, kWithAggregator)[0]->is_admitted);
  const auto known = cluster.reconciler->snapshot();
  for (const plan::Tree& tree : known.begin()->second.newest().shapes())
    EXPECT_TRUE(tree.is_in_rank(tree.root));
}

TEST(TreesInRanks, ARestartLearnsOfAJobThatNoSwitchRoots) {
  Cluster cluster(dumb_leaves());
  cluster.switches.silent = {kServer};
  const auto ranks = cluster.join("job", kFourRanks, kWithAggregator);
  ranks[2]->plan = 5;  // Only it has heard of that one.
  cluster.restart();
  cluster.pass(2s);
  const std::vector<JobStatus> known = cluster.rank_server->jobs(cluster.now);
  ASSERT_EQ(known.size(), 1);
  EXPECT_EQ(known[0].job->params, ranks[0]->params);
  for (ScriptedRank* rank : ranks) {
    EXPECT_EQ(rank->plan, 6);
    EXPECT_EQ(rank->failure, "");
  }
  EXPECT_GT(count_in_ranks(cluster.plan_of(*ranks[0])), 0);
}

TEST(TreesInRanks, APlanNumberThatWouldWrapIsNotBelieved) {
  for (const bool restarts : {false, true}) {
    Cluster cluster(dumb_leaves());
    cluster.switches.silent = {kServer};
    const auto ranks = cluster.join("job", kFourRanks, kWithAggregator);
    ranks[2]->plan = UINT32_MAX;
    if (restarts) cluster.restart();
    cluster.pass(3s);
    EXPECT_EQ(cluster.rank_server->jobs(cluster.now).size(), restarts ? 0 : 1);
    for (const JobStatus& job : cluster.rank_server->jobs(cluster.now))
      EXPECT_LT(job.newest_plan, kPlanLimit);
  }
}

TEST(TreesInRanks, ARunningJobThatARestartCannotTakeWaitsUnharmed) {
  Cluster cluster(dumb_leaves("controller: {tenants: {only: {max_jobs: 1}}}"));
  cluster.switches.silent = {kServer};
  const auto ranks = cluster.join("job", kFourRanks, kWithAggregator);
  ranks[0]->is_silent = true;
  cluster.restart();
  ScriptedRank& other = *cluster.join("other", {"10.0.0.2", "10.0.0.3"}, kWithAggregator)[0];
  ranks[0]->is_silent = false;
  cluster.pass(3s);
  EXPECT_EQ(ranks[0]->failure, "");
  EXPECT_EQ(ranks[0]->plan, 1);
  cluster.send(other, wire::abort_for(other.join.nonce, {wire::Cause::kAborted, "why"}));
  cluster.pass(2s);
  EXPECT_GT(ranks[0]->plan, 1);
}

}  // namespace
}  // namespace weir::controller
