// Challenges, conflicts, tokens, quotas and limits.
#include "dataplane/base/text.hpp"
#include "tests/ctrl/jobs/registry_fixture.hpp"

namespace weir::jobs {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using wire::Admit;
using wire::Pending;

// A window of one chunk, which has two slots.
constexpr uint64_t kLeastBytes = 2 * wire::slot_bytes(wire::kMinChunkBytes);

using Joining = RegistryFixture;

TEST_F(Joining, AllRanksGetTheSameParams) {
  const Peers all = run("job", 3);
  ASSERT_TRUE(are_admitted(all));
  const Admit first = *answer<Admit>(all[0]);
  for (const Peer& peer : all) {
    Admit own = *answer<Admit>(peer);
    EXPECT_EQ(std::exchange(own.child, first.child), peer.join.rank);
    EXPECT_EQ(std::exchange(own.member, first.member), peer.join.rank);
    EXPECT_EQ(std::exchange(own.nonce, first.nonce), peer.join.nonce);
    EXPECT_EQ(own, first);
  }
  EXPECT_NE(answer<Admit>(run("other", 1)[0])->params.key, first.params.key);
}

TEST_F(Joining, ALostAdmitIsSentAgainButOnlyToItsRank) {
  const Peers all = run("job", 2);
  const Peer eavesdropper = peers("job", 1)[0];
  last_sent.clear();
  tell(eavesdropper, all[1].join);
  EXPECT_TRUE(answer<Admit>(all[1]));
  EXPECT_TRUE(answer<wire::Pending>(eavesdropper));
}

TEST_F(Joining, TheAbsentAreNamed) {
  const Peers all = peers("job", 12);
  join_all({all[0], all[2]});
  EXPECT_EQ(answer<Pending>(all[0])->absent_count, 10);
  EXPECT_THAT(answer<Pending>(all[0])->absent, ElementsAre(1, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_EQ(registry->jobs(now).at(0).waiting_for.size(), 10U);
}

TEST_F(Joining, ADeadRunNeitherJoinsNorBlocksTheNext) {
  join_all({peers("job", 2)[0]});
  const Peers next = peers("job", 2);
  pass(500ms, {next[1]});
  EXPECT_TRUE(answer<Pending>(next[1]));
  pass(200ms, next);
  EXPECT_TRUE(are_admitted(next));
}

TEST_F(Joining, ADeadRunsAbortDoesNotEndTheNext) {
  const Peer dead = peers("job", 2)[0];
  const Peers next = peers("job", 2);
  join(dead);
  join_all({next[1]});
  abort(dead);
  pass(500ms, next);
  EXPECT_TRUE(are_admitted(next));
}

TEST_F(Joining, ARankThatNeverAnswersIsNamedAndCannotBlockItsSuccessor) {
  const Peers all = peers("job", 2);
  const Peer deaf = peers("job", 2)[1];
  const auto pass_with_the_deaf = [&](const Peers& others) {
    for (int step = 0; step < 30; ++step) {
      tell(deaf, deaf.join);
      pass(wire::kJoinInterval, others);
    }
  };
  pass_with_the_deaf({all[0]});
  EXPECT_EQ(answer<Pending>(all[0])->absent_count, 1);
  EXPECT_EQ(answer<Pending>(all[0])->absent[0], 1);
  pass_with_the_deaf(all);
  EXPECT_TRUE(are_admitted(all));
}

TEST_F(Joining, ARankThatGivesUpTellsThoseWhoWait) {
  const Peers all = peers("job", 3);
  join_all({all[0], all[1]});
  abort(all[1]);
  EXPECT_EQ(refusal(all[0]), "rank 1 aborted the job: oops");
}

TEST_F(Joining, ConflictsShowBothValuesToAll) {
  const std::vector<std::pair<std::string, void (*)(wire::Join&)>> cases = {
      {"two processes claim rank 0", [](wire::Join& j) { j.rank = 0; }},
      {"world size: rank 0 has 2 and rank 1 has 3", [](wire::Join& j) { j.world = 3; }},
      {"reproducible mode: rank 0 has 0 and rank 1 has 1",
       [](wire::Join& j) { j.reproducible = 1; }},
      {"number of switches: rank 0 has 1 and rank 1 has 2", [](wire::Join& j) { j.trees = 2; }},
  };
  for (const auto& [reason, spoil] : cases) {
    Peers all = peers("job", 2);
    spoil(all[1].join);
    pass(2200ms, all);
    for (const Peer& peer : all) {
      EXPECT_THAT(refusal(peer), HasSubstr(reason));
      EXPECT_EQ(answer<wire::Abort>(peer)->cause, wire::Cause::kMismatch);
    }
  }
  EXPECT_EQ(registry->totals().jobs_refused, cases.size());
}

TEST_F(Joining, ALateJoinForATakenRankIsToldSoAndHarmsNobody) {
  run("job", 2);
  const Peer late = peers("job", 2)[1];
  pass(3s, {late});
  EXPECT_EQ(answer<Pending>(late)->rank_is_taken, 1);
  EXPECT_EQ(registry->totals().jobs_running, 1U);
}

TEST_F(Joining, MalformedJoinsLeaveNoTrace) {
  for (const auto spoil : std::vector<void (*)(wire::Join&)>{
           [](wire::Join& j) { j.nonce = 0; }, [](wire::Join& j) { j.rank = 2; },
           [](wire::Join& j) { j.world = 0; }, [](wire::Join& j) { j.world = wire::kMaxRanks + 1; },
           [](wire::Join& j) { j.tree_index = 1; }, [](wire::Join& j) { j.reproducible = 2; }}) {
    Peer peer = peers("job", 2)[0];
    spoil(peer.join);
    EXPECT_EQ(tell(peer, peer.join), Verdict::kMalformed);
  }
  EXPECT_TRUE(last_sent.empty());
  EXPECT_TRUE(registry->jobs(now).empty());
}

TEST_F(Joining, AShortMtuIsRefusedByName) {
  port_mtu = 300;
  EXPECT_THAT(refusal(run("job", 2)[1]), HasSubstr("MTU between rank 0 and the switch leaves 200"));
}

TEST_F(Joining, ATokenIsNeededWhereTenantsAreSet) {
  start({.tenants = {{"red", "red token"}}});
  const Peer none = peers("job", 1)[0];
  const Peer wrong = peers("job", 1, "blue token")[0];
  EXPECT_EQ(join(none), Verdict::kWrongToken);
  EXPECT_THAT(refusal(none), HasSubstr("needs a token"));
  EXPECT_EQ(join(wrong), Verdict::kWrongToken);
  EXPECT_THAT(refusal(wrong), HasSubstr("no such token"));
  EXPECT_TRUE(registry->jobs(now).empty());
  EXPECT_TRUE(are_admitted(run("job", 1, "red token")));
}

TEST_F(Joining, TenantsCannotJoinEachOthersJobs) {
  start({.tenants = {{"red", "r"}, {"blue", "b"}}});
  const Peers mixed = {peers("job", 2, "r")[0], peers("job", 2, "b")[1]};
  pass(3s, mixed);
  EXPECT_EQ(registry->totals().jobs_admitted + registry->totals().jobs_refused, 0U);
  EXPECT_EQ(registry->jobs(now).size(), 2U);
}

TEST_F(Joining, EachQuotaRefusesByNameUntilThereIsRoom) {
  const std::vector<std::pair<std::string, Policy>> cases = {
      {"its max_jobs", {.max_jobs = 1}},
      {"the switch is full: the job needs at least 1 KiB", {.memory_bytes = kLeastBytes}},
      {"'red' is at its quota of 1 jobs", {.tenants = {{"red", "", 0, 1}}}},
      {"'red' has 0 KiB of its quota left", {.tenants = {{"red", "", kLeastBytes}}}},
  };
  for (const auto& [reason, policy] : cases) {
    start(policy);
    const Peers first = run("first", 1);
    for (const Peer& peer : run("second", 2)) EXPECT_THAT(refusal(peer), HasSubstr(reason));
    beat(first[0], {.leaving = 1});
    EXPECT_TRUE(are_admitted(run("second", 2))) << reason;
  }
}

TEST_F(Joining, AReproducibleJobNeedsMemoryForEachRank) {
  start({.job_memory_bytes = 4 * kLeastBytes});
  Peers all = peers("job", 3);
  for (Peer& peer : all) peer.join.reproducible = 1;
  join_all(all);
  EXPECT_THAT(refusal(all[0]), HasSubstr("needs at least 8 KiB of slot memory, and job_memory"));
}

TEST_F(Joining, EveryJobMayBorrowTheSameWindow) {
  start({.memory_bytes = 64 * kLeastBytes});
  std::vector<uint16_t> windows;
  while (const auto admit = answer<Admit>(run(fmt::format("{}", windows.size()), 1)[0])) {
    windows.push_back(admit->params.window);
  }
  EXPECT_EQ(windows, std::vector<uint16_t>(64, 64));
  EXPECT_EQ(registry->totals().memory_reserved_bytes, 64 * kLeastBytes);
}

TEST_F(Joining, ANewRunTakesTheRoomOfADeadRunButNotOfALiveOne) {
  start({.max_jobs = 1});
  const Peers old = run("job", 1);
  const Peers rival = peers("job", 1);
  for (int step = 0; step < 10; ++step) {
    beat(old[0]);
    pass(250ms, rival);
  }
  EXPECT_THAT(refusal(rival[0]), HasSubstr("full"));
  const Peers successor = peers("job", 1);
  pass(1s, successor);
  EXPECT_TRUE(are_admitted(successor));
}

TEST_F(Joining, ADrainingSwitchKeepsItsJobsAndTakesNoMore) {
  const Peers running = run("running", 1);
  const Peer forming = peers("forming", 2)[0];
  join(forming);
  registry->drain();
  join(forming);
  EXPECT_THAT(refusal(forming), HasSubstr("draining"));
  EXPECT_THAT(refusal(run("new", 1)[0]), HasSubstr("draining"));
  join(running[0]);
  EXPECT_TRUE(are_admitted(running));
  beat(running[0], {.leaving = 1});
  EXPECT_EQ(registry->totals().jobs_running, 0U);
}

class Flood : public RegistryFixture {
 protected:
  static constexpr uint32_t kRequests = 4 * wire::kMaxRanks;

  // How many joins are taken, of more than fit.
  uint32_t flood(bool has_one_name, uint32_t addresses) {
    uint32_t taken = 0;
    for (uint32_t i = 0; i < (has_one_name ? kRequests : 256) + 10; ++i) {
      Peer peer = peers(fmt::format("{}", has_one_name ? 0 : i), 2)[0];
      peer.address.value = 1 + i % addresses;
      const Verdict verdict = join(peer);
      EXPECT_THAT(verdict, testing::AnyOf(Verdict::kTaken, Verdict::kTooManyJoins));
      taken += verdict == Verdict::kTaken ? 1 : 0;
    }
    return taken;
  }
};

TEST_F(Flood, FromManyAddressesIsBoundedAndPasses) {
  for (const bool has_one_name : {false, true, false}) {
    EXPECT_EQ(flood(has_one_name, UINT32_MAX), has_one_name ? kRequests : 256);
    pass(3s);
    EXPECT_TRUE(registry->jobs(now).empty());
  }
  EXPECT_TRUE(are_admitted(run("job", 2)));
}

TEST_F(Flood, FromOneAddressLeavesHalfForTheOthers) {
  for (const bool has_one_name : {false, true, false}) {
    EXPECT_EQ(flood(has_one_name, 1), (has_one_name ? kRequests : 256) / 2);
    EXPECT_TRUE(are_admitted(run("job", 2)));
    pass(3s);
  }
}

TEST_F(Flood, FromForgedAddressesLeavesHalfForOtherTenants) {
  start({.tenants = {{.name = "guests"}, {.name = "team", .token = "secret"}}});
  for (const bool has_one_name : {false, true}) {
    EXPECT_EQ(flood(has_one_name, UINT32_MAX), (has_one_name ? kRequests : 256) / 2);
    EXPECT_TRUE(are_admitted(run("job", 2, "secret")));
    pass(3s);
  }
  EXPECT_GE(flood(true, 1), wire::kMaxRanks) << "one host may hold the largest job";
  EXPECT_TRUE(are_admitted(run("guest", 2)));
}

TEST_F(Joining, AFloodOfFailedJobsIsBounded) {
  for (int i = 0; i < 600; ++i) abort(run(fmt::format("{}", i), 2)[0]);
  EXPECT_EQ(registry->totals().jobs_failed, 600U);
  EXPECT_LE(registry->jobs(now).size(), 256U);
}

}  // namespace
}  // namespace weir::jobs
