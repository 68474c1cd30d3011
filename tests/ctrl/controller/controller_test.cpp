#include "tests/ctrl/controller/cluster.hpp"

namespace weir::controller {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::HasSubstr;

const std::vector<std::string> kAcross = {"10.0.0.2", "10.0.1.2", "10.0.0.3"};

wire::Ipv4 address(const char* text) { return *wire::parse_ipv4(text); }

TEST(Controller, RanksGetTheSameTreesAndTheirLeavingFreesAll) {
  Cluster cluster(leaf_spine());
  const auto ranks = cluster.join("job", kAcross);
  const wire::RankPlan first = cluster.plan_of(*ranks[0]);
  ASSERT_EQ(first.trees.size(), 2);
  for (size_t tree = 0; tree < 2; ++tree) {
    std::set<uint16_t> members;
    for (ScriptedRank* rank : ranks) {
      const wire::Admit admit = cluster.plan_of(*rank).trees.at(tree).admit;
      EXPECT_EQ(admit.params.key, first.trees[tree].admit.params.key);
      EXPECT_EQ(admit.params.chunk_bytes, 1024);
      members.insert(admit.member);
    }
    EXPECT_THAT(members, testing::ElementsAre(0, 1, 2));
  }
  for (ScriptedRank* rank : ranks) {
    cluster.send(*rank, wire::Heartbeat{.leaving = 1, .nonce = rank->join.nonce});
    rank->is_silent = true;
  }
  cluster.pass(2s);
  EXPECT_EQ(cluster.switches.things_held(), 0);
}

TEST(Controller, APlanIsShownAsSoonAsRanksCanHaveIt) {
  Cluster cluster(leaf_spine());
  std::vector<size_t> shown;
  cluster.switches.while_asked = [&] {
    for (const JobStatus& status : cluster.rank_server->jobs(cluster.now)) {
      if (status.state == JobStatus::State::kRunning)
        shown.push_back(cluster.reconciler->snapshot()[status.id].plans.size());
    }
  };
  cluster.join("job", kAcross);
  EXPECT_THAT(shown, testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each(1)));
}

TEST(Controller, AFlowIsPinnedBothWaysAndAgainAfterASwitchRestarts) {
  Cluster cluster(leaf_spine("jobs: {job: {workers: [h0], root: h3}}", "gpus: 0"));
  cluster.switches.silent = {kSpine0};
  const wire::Admit admit =
      cluster.plan_of(*cluster.join("job", {"10.0.0.2"})[0]).trees.at(0).admit;
  cluster.switches.pins.erase(kLeaf1);
  cluster.pass(200ms);
  const wire::Ipv4 rank = address("10.0.0.2");
  const wire::Ipv4 root = address("10.0.1.3");
  for (const uint64_t tag : {admit.params.key, admit.nonce}) {
    EXPECT_THAT(cluster.switches.pins[kLeaf0][admit.params.key],
                Contains(Pin{rank, root, tag, address("10.1.1.1")}));
    EXPECT_THAT(cluster.switches.pins[kLeaf1][admit.params.key],
                Contains(Pin{root, rank, tag, address("10.1.1.1")}));
  }
}

TEST(Controller, TreesGoOnAllSwitchesOrNone) {
  for (const NodeId refusing : {kLeaf0, kLeaf1}) {
    Cluster cluster(leaf_spine("jobs: {job: {workers: [h0], root: leaf1}}"));
    cluster.switches.refusing = refusing;
    const auto ranks = cluster.join("job", kAcross);
    cluster.pass(3s);
    for (const ScriptedRank* rank : ranks) EXPECT_EQ(rank->failure, "it will not");
    EXPECT_EQ(cluster.switches.things_held(), 0);
  }
}

TEST(Controller, RefusalsNameTheCauseAndSpareOtherJobs) {
  Cluster cluster(
      leaf_spine("jobs: {large: {workers: [h0], parts: [1GB]}}\n"
                 "controller: {tenants: {only: {max_jobs: 2}}}"));
  const auto stranger = cluster.join("stranger", {"10.0.0.2", "10.9.9.9"});
  EXPECT_THAT(stranger[0]->failure, HasSubstr("rank 1 joined from 10.9.9.9"));
  const auto large = cluster.join("large", kAcross);
  const auto small = cluster.join("small", kAcross);
  cluster.pass(2s);
  EXPECT_THAT(large[0]->failure, HasSubstr("memory"));
  EXPECT_TRUE(small[0]->is_admitted);
  EXPECT_TRUE(cluster.join("second", kAcross)[0]->is_admitted);
  EXPECT_THAT(cluster.join("third", kAcross)[0]->failure, HasSubstr("quota of 2 jobs"));
}

TEST(Controller, OnlyJobsUnderAQuotaReserveTheirWindows) {
  for (const bool has_quota : {false, true}) {
    Cluster cluster(leaf_spine(has_quota ? "controller: {tenants: {only: {memory: 1GiB}}}" : ""));
    std::vector<uint32_t> windows;
    while (windows.size() < 8) {
      ScriptedRank& rank = *cluster.join(std::to_string(windows.size()), kAcross)[0];
      windows.push_back(cluster.plan_of(rank).trees.at(0).admit.params.window);
    }
    EXPECT_EQ(windows.back() < windows.front(), has_quota);
    EXPECT_EQ(cluster.switches.bytes_at(kLeaf0) > 1 << 20, has_quota);
  }
}

TEST(Controller, PartsReserveTheirRealBytes) {
  Cluster cluster(leaf_spine("jobs: {job: {workers: [h0], root: h3, parts: [1MiB, 512KiB]}}"));
  const wire::RankPlan plan = cluster.plan_of(*cluster.join("job", kAcross)[0]);
  ASSERT_EQ(plan.parts.size(), 2);
  for (const wire::RankPlan::Part& part : plan.parts) {
    const wire::Admit& admit = plan.trees.at(part.tree).admit;
    EXPECT_TRUE(admit.uses_acks);
    EXPECT_GT(uint64_t{admit.params.window} * admit.params.lanes * admit.params.chunk_bytes,
              part.bytes);
  }
  EXPECT_NEAR(cluster.switches.bytes_at(kLeaf0), 3 << 20, 100'000);
}

TEST(Controller, ALeafThatCannotHoldAPartSumsItsWorkersInFreeSlots) {
  Cluster cluster(
      leaf_spine("jobs: {job: {workers: [h0], root: h3, parts: [1MiB]}}", "memory: 1MiB"));
  cluster.switches.silent = {kSpine1};  // So the job has no standby tree.
  ScriptedRank& rank = *cluster.join("job", kAcross)[0];
  EXPECT_EQ(cluster.plan_of(rank).trees.at(0).parent_address, address("10.0.0.1"));
  EXPECT_EQ(cluster.switches.bytes_at(kLeaf0), 0);
  EXPECT_EQ(cluster.switches.held[kLeaf1].size(), 0);  // It has only one of the workers.
  const uint32_t installs = cluster.switches.installs;
  cluster.restart();
  cluster.pass(5s);
  EXPECT_EQ(cluster.switches.installs, installs);
  EXPECT_EQ(cluster.switches.held[kLeaf0].size(), 1);
}

TEST(Controller, AJobLeavesADeadSwitchAtOnceAndReturnsOnlyWhenItHolds) {
  Cluster cluster(leaf_spine());
  ScriptedRank& rank = *cluster.join("job", kAcross)[0];
  const auto bystander = cluster.join("bystander", {"10.0.1.3", "10.0.1.3"});
  cluster.pass(5s);
  EXPECT_EQ(rank.plan, 1);
  cluster.switches.silent = {kSpine1};
  cluster.pass(200ms);
  EXPECT_EQ(rank.plan, 2);
  for (int flap = 0; flap < 5; ++flap) {
    cluster.switches.silent = {};
    cluster.pass(1s);
    cluster.switches.silent = {kSpine1};
    cluster.pass(1s);
  }
  EXPECT_EQ(rank.plan, 2);
  EXPECT_EQ(cluster.switches.held[kLeaf0].size(), 1);
  cluster.switches.silent = {};
  cluster.pass(4s);
  EXPECT_EQ(rank.plan, 3);
  EXPECT_EQ(cluster.plan_of(rank).trees.size(), 2);
  EXPECT_EQ(bystander[0]->plan, 1);
}

TEST(Controller, TreesThatRanksCannotUseAreReplacedEverLessOften) {
  Cluster cluster(leaf_spine());
  ScriptedRank& rank = *cluster.join("job", kAcross)[0];
  rank.lost_trees = 1;
  cluster.pass(2s);
  EXPECT_EQ(rank.plan, 1);
  cluster.pass(2s);
  EXPECT_EQ(rank.plan, 2);
  cluster.pass(12s);
  EXPECT_EQ(rank.plan, 3);
}

TEST(Controller, PartsAreNotGivenUpForTreesThatHaveNoMemory) {
  Cluster cluster(leaf_spine("jobs: {job: {workers: [h0], root: h3, parts: [900KB, 900KB]}}"));
  ScriptedRank& rank = *cluster.join("job", kAcross)[0];
  ASSERT_EQ(cluster.plan_of(rank).trees.size(), 2);
  rank.lost_trees = 1;
  cluster.pass(5s);
  EXPECT_EQ(rank.plan, 1);
}

TEST(Controller, ARestartRecoversTheSamePlanAndIgnoresOtherRecords) {
  Cluster cluster(leaf_spine());
  ScriptedRank& rank = *cluster.join("job", kAcross)[1];
  const std::vector<wire::PlanPage> before = cluster.fetch(rank);
  const uint32_t installs = cluster.switches.installs;
  uint64_t key = 0;
  for (const char* note :
       {"", "[]", R"({"version": 2})", R"({"version": 1, "plan": 1, "stamp": 1, "job": 3})"}) {
    cluster.switches.held[kLeaf0].push_back({.key = ++key, .is_root = true, .note = note});
  }
  cluster.restart();
  cluster.pass(5s);
  EXPECT_EQ(cluster.rank_server->jobs(cluster.now).size(), 1);
  EXPECT_EQ(cluster.switches.installs, installs);
  EXPECT_TRUE(std::ranges::equal(cluster.fetch(rank), before, {}, &wire::PlanPage::bytes,
                                 &wire::PlanPage::bytes));
}

TEST(Controller, ARestartRepairsAJobThatLostATreeMeanwhile) {
  Cluster cluster(leaf_spine());
  ScriptedRank& rank = *cluster.join("job", kAcross)[0];
  cluster.switches.remove(kLeaf0, cluster.plan_of(rank).trees[0].admit.params.key);
  cluster.restart();
  cluster.pass(3s);
  EXPECT_GT(rank.plan, 1);
  EXPECT_EQ(cluster.plan_of(rank).trees.size(), 2);
  EXPECT_EQ(cluster.switches.held[kLeaf0].size(), 2);
}

TEST(Controller, AReproducibleJobKeepsItsGroupingOrIsRefused) {
  Cluster cluster(leaf_spine());
  EXPECT_EQ(cluster.plan_of(*cluster.join("first", kAcross, {.reproducible = 1})[0]).trees.size(),
            1);
  cluster.switches.silent = {kLeaf0};
  const auto ranks = cluster.join("second", kAcross, {.reproducible = 1});
  cluster.pass(6s);
  EXPECT_THAT(ranks[0]->failure, HasSubstr("must keep its grouping, but switch 'leaf0' is silent"));
}

TEST(Controller, TheLogEndsAFaultOnlyWhenASwitchSaysThatItHasGone) {
  const Fabric fabric = config::parse_fabric("/fabric", R"(version: 1
nodes: {s: {role: switch, management: s.sock}, h: {role: host}}
links: [{ends: [s, h], ports: [p, "-"]}])");
  FaultLog faults;
  const auto news = [&](const SwitchReport& report) {
    std::vector<std::string> lines;
    faults.update({fabric, {report}}, [&](std::string_view line) { lines.emplace_back(line); });
    return lines;
  };
  const auto with_link = [](bool is_up) -> SwitchReport {
    return {std::make_shared<AggregatorView>(
        AggregatorView{.is_forwarding = true, .ports = {{.name = "p", .is_up = is_up}}})};
  };
  using testing::ElementsAre;
  EXPECT_THAT(news(with_link(false)), ElementsAre("the link between 's' and 'h' is down"));
  EXPECT_THAT(news({.error = "it hangs"}), ElementsAre("switch 's' is silent: it hangs"));
  EXPECT_THAT(news({.error = "it hangs"}), ElementsAre());
  EXPECT_THAT(news({.error = "it died"}), ElementsAre("switch 's' is silent: it died"));
  EXPECT_THAT(news({.error = "a wrong token", .is_unreachable = false}),
              ElementsAre("switch 's' cannot be managed: a wrong token"));
  EXPECT_THAT(news(with_link(false)), ElementsAre("no longer so: switch 's' cannot be managed"));
  EXPECT_THAT(news(with_link(true)),
              ElementsAre("no longer so: the link between 's' and 'h' is down"));
}

TEST(Controller, ASilentRankEndsItsJobOnlyOnceItsTreesHaveEnded) {
  Cluster cluster(leaf_spine());
  const auto ranks = cluster.join("job", kAcross);
  ranks[2]->is_silent = true;
  cluster.pass(15s);
  EXPECT_EQ(ranks[0]->failure, "");
  cluster.switches.held.clear();
  cluster.pass(200ms);
  EXPECT_THAT(ranks[0]->failure, HasSubstr("rank 2 has been silent"));
}

TEST(Controller, AJobOutlivesAControllerThatIsCutOffFromEverything) {
  for (const wire::Join& model : {wire::Join{}, kOldJoin}) {
    for (const Duration switches_later : {0s, 3s}) {
      Cluster cluster(leaf_spine());
      const auto ranks = cluster.join("job", kAcross, model);
      const uint32_t installs = cluster.switches.installs;
      cluster.switches.silent = {kLeaf0, kLeaf1, kSpine0, kSpine1, kServer};
      for (const bool is_silent : {true, false}) {
        for (ScriptedRank* rank : ranks) rank->is_silent = is_silent;
        cluster.pass(is_silent ? 13s : switches_later);
      }
      cluster.switches.silent = {};
      cluster.pass(900ms);
      EXPECT_EQ(ranks[0]->failure, "");
      const auto known = cluster.reconciler->snapshot();
      ASSERT_EQ(known.size(), 1);
      EXPECT_EQ(known.begin()->second.plans.size(), 1);
      EXPECT_EQ(cluster.switches.installs, installs);
    }
  }
}

TEST(Controller, AnAbortReachesTheOtherRanks) {
  Cluster cluster(leaf_spine());
  const auto ranks = cluster.join("job", kAcross);
  cluster.send(*ranks[1], wire::abort_for(ranks[1]->join.nonce, {wire::Cause::kAborted, "why"}));
  EXPECT_EQ(ranks[2]->failure, "rank 1 aborted the job: why");
}

// Removes the keys that the first release did not write.
std::string as_released(std::string json) {
  for (const char* key : {"oldest_wire_version", "newest_wire_version", "wire_version", "features",
                          "aggregator_ports", "in_ranks", "number_in_ranks"}) {
    const size_t at = json.find(fmt::format("\"{}\":", key));
    if (at != std::string::npos) json.insert(at + 1, "not_");
  }
  return json;
}

TEST(Controller, OldRanksGetTreesAndPlansOfTheirVersionAlsoAfterARestart) {
  for (const bool is_released_record : {false, true}) {
    Cluster cluster(leaf_spine());
    cluster.switches.old = {kLeaf0};
    ScriptedRank& rank = *cluster.join("job", kAcross, kOldJoin)[0];
    ASSERT_TRUE(rank.is_admitted);
    EXPECT_EQ(cluster.switches.last_installed.version, 1);
    const std::vector<wire::PlanPage> before = cluster.fetch(rank);
    const size_t first_admit = 2 * sizeof(uint32_t);
    EXPECT_EQ(wire::load<wire::Preamble>(&before.at(0).bytes[first_admit]).version, 1);
    for (auto& [node, trees] : cluster.switches.held) {
      for (TreeView& tree : trees)
        tree.note = is_released_record ? as_released(tree.note) : tree.note;
    }
    cluster.restart();
    cluster.pass(1s);
    EXPECT_TRUE(std::ranges::equal(cluster.fetch(rank), before, {}, &wire::PlanPage::bytes,
                                   &wire::PlanPage::bytes));
  }
}

TEST(Controller, NewRanksArePlannedAroundAnOldSwitchThatOldRanksUse) {
  Cluster cluster(leaf_spine());
  cluster.switches.old = {kSpine0};
  const ScriptedRank& old_rank = *cluster.join("old", kAcross, kOldJoin)[0];
  ScriptedRank& rank = *cluster.join("new", kAcross)[0];
  cluster.pass(8s);
  EXPECT_EQ(old_rank.failure, "");
  EXPECT_EQ(cluster.plan_of(rank).trees.size(), 1);
  const auto deployment = cluster.reconciler->snapshot().at(2).plans.back();
  for (const CompiledTree& tree : deployment->trees) {
    for (const plan::Flow& flow : tree.inputs.shape.flows) {
      EXPECT_THAT(flow.path, testing::Not(Contains(kSpine0)));
    }
  }
}

TEST(Controller, NewRanksThatNeedAnOldSwitchAreRefusedWithBothVersions) {
  Cluster cluster(leaf_spine());
  cluster.switches.old = {kLeaf1};
  const auto ranks = cluster.join("job", kAcross);
  cluster.pass(3s);
  EXPECT_THAT(ranks[0]->failure,
              HasSubstr("switch 'leaf1' speaks wire version 1, and the job's ranks version 2"));
}

TEST(Controller, PartsAreRefusedToRanksWithoutAcks) {
  Cluster cluster(leaf_spine("jobs: {job: {workers: [h0], root: h3, parts: [1MiB]}}"));
  EXPECT_THAT(cluster.join("job", kAcross, {.features = wire::kQuorums})[0]->failure,
              HasSubstr("needs ACKs"));
  EXPECT_TRUE(cluster.join("plain", kAcross, {.features = wire::kQuorums})[0]->is_admitted);
  EXPECT_EQ(cluster.switches.last_installed.features, wire::kQuorums);
}

TEST(Controller, EachJobKeepsATreeOnBothRailsAfterOneRestarts) {
  const std::string text = R"(version: 1
nodes:
  rail0: {role: switch, management: a, address: 10.0.0.1, memory: 32MiB}
  rail1: {role: switch, management: b, address: 10.0.1.1, memory: 32MiB}
  h0: {role: host, address: 10.0.0.2}
  h1: {role: host, address: 10.0.0.3}
links: [{ends: [h0, rail0]}, {ends: [h1, rail0]}, {ends: [h0, rail1]}, {ends: [h1, rail1]}])";
  Cluster cluster(text);
  const auto roots_of = [&](const char* job) {
    std::set<NodeId> roots;
    for (const auto& [id, managed] : cluster.reconciler->snapshot()) {
      if (managed.info->spec.name != job) continue;
      for (const plan::Tree& tree : managed.newest().shapes()) roots.insert(tree.root);
    }
    return roots;
  };
  for (const char* job : {"a", "b"}) cluster.join(job, {"10.0.0.2", "10.0.0.3"});
  cluster.switches.silent = {0};
  cluster.pass(1s);
  for (const char* job : {"a", "b"}) EXPECT_THAT(roots_of(job), testing::ElementsAre(1));
  cluster.switches.silent = {};
  cluster.pass(8s);
  for (const char* job : {"a", "b"}) EXPECT_THAT(roots_of(job), testing::ElementsAre(0, 1));
}

TEST(Controller, AJobGetsAStandbyTreeWhenASwitchReturnsThatAddsNoSpeed) {
  Cluster cluster(leaf_spine());
  cluster.switches.silent = {kSpine0};
  // h0's link is the limit for both, and one spine is enough for half of that.
  ScriptedRank& rank = *cluster.join("across", {"10.0.0.2", "10.0.1.2"})[0];
  const ScriptedRank& other = *cluster.join("beside", {"10.0.0.2", "10.0.0.3"})[0];
  cluster.pass(8s);
  cluster.switches.silent = {};
  cluster.pass(12s);
  EXPECT_EQ(rank.plan, 2);
  EXPECT_EQ(other.plan, 1);
  EXPECT_THAT(plan::shared_switches(cluster.reconciler->snapshot().at(1).newest().shapes()),
              testing::ElementsAre(kLeaf0, kLeaf1));
}

// The slow switch is worth only a standby tree.
std::string fast_and_slow(const std::string& job_keys) {
  return R"(version: 1
nodes:
  fast: {role: switch, management: a, address: 10.0.0.1, memory: 32MiB}
  slow: {role: switch, management: b, address: 10.0.1.1, memory: 32MiB}
  h0: {role: host, address: 10.0.0.2}
  h1: {role: host, address: 10.0.0.3}
links: [{ends: [h0, fast], rate: 100G}, {ends: [h1, fast], rate: 100G},
        {ends: [h0, slow], rate: 1Mbit}, {ends: [h1, slow], rate: 1Mbit}]
jobs: {job: {workers: [h0, h1], )" +
         job_keys + "}}\n";
}

TEST(Controller, AStandbyTreeIsLeftOutForATightQuotaAndForOldRanks) {
  const auto count_trees = [](const std::string& controller, const wire::Join& model) {
    Cluster cluster(fast_and_slow("parts: [1KiB]") + controller);
    EXPECT_TRUE(cluster.join("job", {"10.0.0.2", "10.0.0.3"}, model)[0]->is_admitted);
    return cluster.reconciler->snapshot().at(1).newest().trees.size();
  };
  EXPECT_EQ(count_trees("", {}), 2);
  EXPECT_EQ(count_trees("controller: {tenants: {only: {memory: 40KiB}}}", {}), 1);
  EXPECT_EQ(count_trees("", kOldJoin), 1);
}

TEST(Controller, AStandbyTreeHasAWindowForAllOfAModel) {
  Cluster cluster(fast_and_slow("parts: [1MiB], memory: shared"));
  const wire::RankPlan plan = cluster.plan_of(*cluster.join("job", {"10.0.0.2", "10.0.0.3"})[0]);
  ASSERT_EQ(plan.trees.size(), 2);
  EXPECT_EQ(plan.trees[1].share, 0);
  EXPECT_EQ(plan.trees[1].admit.params.window, plan.trees[0].admit.params.window);
}

TEST(TreeJson, ABodyWithNoVersionMeansTheFirstRelease) {
  const jobs::Installation tree{.params = {.features = 0}};
  EXPECT_EQ(api::parse_installation(api::to_body(tree)).params, tree.params);
  EXPECT_EQ(api::parse_installation(as_released(api::to_body(tree))).params,
            (wire::TreeParams{.version = 1, .features = wire::kQuorums | wire::kAcks}));
  const AggregatorView view = api::parse_aggregator(as_released(api::to_body(AggregatorView{})));
  EXPECT_EQ(view.oldest_wire_version, 1);
  EXPECT_EQ(view.newest_wire_version, 1);
}

TEST(TreeJson, ABadBodyNamesItsKey) {
  const auto refusal = [](const std::string& cause) {
    return testing::ThrowsMessage<std::invalid_argument>(HasSubstr(cause));
  };
  EXPECT_THAT([] { api::parse_pins("{"); }, refusal("the body: expected a JSON object"));
  EXPECT_THAT([] { api::parse_pins(R"({"pins": [{"source": 1}]})"); }, refusal("source: "));
  EXPECT_THAT([] { api::parse_installed(R"({"id": 1, "tree": 65536})"); },
              refusal("tree: expected a number from 0 to 65535"));
}

}  // namespace
}  // namespace weir::controller
