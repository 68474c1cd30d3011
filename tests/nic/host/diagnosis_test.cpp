// What a rank says when its call cannot go on, and when.
#include <gmock/gmock.h>

#include "nic/host/rewording.hpp"
#include "nic/protocol/call/quorum_call.hpp"
#include "tests/nic/host/model.hpp"

namespace weir::host::shm::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using wire::Cause;

constexpr Geometry kSmall{.piece_bytes = 256, .slots = 2, .input_slots = 2};

class Calls {
 public:
  explicit Calls(const std::vector<uint64_t>& ids) : cluster(ids, kSmall) {}

  void make(uint16_t rank, uint64_t count = 1000, bool has_quorum = false) {
    std::byte* const data = buffers_.emplace_back(4 * count).data();
    cluster.ranks[rank].router.submit(
        {{.count = count}, data, data, has_quorum ? std::make_shared<QuorumCall>() : nullptr},
        cluster.now);
  }
  void make_on_all(bool has_quorum = false) {
    for (const auto& rank : cluster.ranks) make(rank.hosts.rank(), 1000, has_quorum);
    cluster.settle();
  }

  // What the rank finds in so much time, in which all but the silent one show that they are alive.
  wire::Failure failure_within(Duration span, uint16_t rank, int silent = -1) {
    for (const Time end = cluster.now + span; cluster.now <= end; cluster.now += 100ms) {
      for (const auto& each : cluster.ranks) {
        if (each.hosts.rank() == silent) continue;
        each.shared().alive_at_ns = cluster.now.time_since_epoch().count();
      }
      while (cluster.ranks[rank].router.step(cluster.now)) {
      }
      if (auto failure = cluster.ranks[rank].router.check(cluster.now)) return *failure;
    }
    return {};
  }

  ModelCluster cluster;

 private:
  std::deque<std::vector<std::byte>> buffers_;
};

TEST(Diagnosis, ShowsBothCallsOfRanksThatDisagree) {
  Calls calls({0, 0, 0});
  calls.make_on_all(true);
  calls.make_on_all();
  for (const uint16_t rank : {0, 1, 2}) calls.make(rank, rank == 2 ? 1001 : 1000);
  calls.cluster.settle();
  const wire::Failure failure = calls.failure_within({}, 0);
  EXPECT_EQ(failure.cause, Cause::kMismatch);
  EXPECT_EQ(failure.reason,
            "ranks disagree on call 3: rank 2 called allreduce(count=1001, f32, sum) and rank 0 "
            "called allreduce(count=1000, f32, sum)");
}

TEST(Diagnosis, FindsARankThatGaveTheCallToTheJob) {
  for (const int further : {0, 40}) {
    Calls calls({0, 0});
    calls.make(0);
    for (int call = 0; call <= further; ++call) calls.make(1, 1000, true);
    calls.make(1);
    calls.cluster.settle();
    EXPECT_THAT(
        calls.failure_within({}, 0).reason,
        HasSubstr(further == 0 ? "call 1: rank 1 called allreduce(count=1000, f32, sum, with"
                               : "call 1: rank 1 called something else"));
    EXPECT_EQ(calls.cluster.ranks[0].router.finished(), 0);
  }
}

TEST(Diagnosis, BlamesARankThatLeftOnlyWhenACallNeedsIt) {
  Calls calls({0, 0});
  calls.make(0, 0);
  calls.make(1, 0);
  calls.cluster.ranks[0].router.step(calls.cluster.now);
  while (calls.cluster.ranks[1].router.step(calls.cluster.now)) {
  }
  ASSERT_EQ(calls.cluster.ranks[1].router.finished(), 1);
  calls.cluster.ranks[1].shared().has_left = 1;
  EXPECT_FALSE(calls.cluster.ranks[0].router.check(calls.cluster.now));
  calls.make(0, 5);
  const wire::Failure failure = calls.failure_within({}, 0);
  EXPECT_EQ(failure.cause, Cause::kPeer);
  EXPECT_EQ(failure.reason,
            "rank 1 left the job, but call 2, allreduce(count=5, f32, sum), needs it");
}

TEST(Diagnosis, TellsAnAbsentRankFromASilentOne) {
  for (const int silent : {-1, 2}) {
    Calls calls({0, 0, 0});
    calls.make_on_all();
    calls.make(0);
    EXPECT_EQ(calls.failure_within(7900ms, 0, silent).cause, Cause::kNone);
    const wire::Failure failure = calls.failure_within(100ms, 0, silent);
    EXPECT_EQ(failure.cause, silent == 2 ? Cause::kPeer : Cause::kTimeout);
    EXPECT_THAT(failure.reason, HasSubstr("call 2, allreduce(count=1000, f32, sum), timed out"));
    EXPECT_THAT(
        failure.reason,
        HasSubstr(silent == 2 ? "rank 2, which has been silent"
                              : "rank 1, which is alive but has not made the call, and for 1"));
  }
}

TEST(Diagnosis, HasADeadlineEvenIfEveryRankSeemsWell) {
  Calls calls({0, 0});
  calls.make(0);
  calls.make(1);
  EXPECT_THAT(calls.failure_within(11s, 0).reason, HasSubstr("rank 1, which made the call"));
}

TEST(Diagnosis, DoesNotCountItsOwnPause) {
  Calls calls({0, 0});
  calls.make(0);
  EXPECT_EQ(calls.failure_within(1s, 0).cause, Cause::kNone);
  calls.cluster.now += 1h;
  EXPECT_EQ(calls.failure_within(5s, 0).cause, Cause::kNone);
  EXPECT_EQ(calls.failure_within(3s, 0).cause, Cause::kTimeout);
}

TEST(Diagnosis, LeavesAWaitBetweenHostsToTheFirstRankWhileThatLives) {
  Calls calls({7, 3, 3, 7});
  for (const uint16_t rank : {0, 1, 2, 3}) calls.make(rank);
  for (int round = 0; round < 20; ++round) {
    for (auto& rank : calls.cluster.ranks) {
      rank.router.step(calls.cluster.now);
      calls.cluster.job.deliver(rank.hosts.rank());
    }
  }
  EXPECT_EQ(calls.failure_within(60s, 2).cause, Cause::kNone);
  EXPECT_THAT(calls.failure_within(3s, 2, 1).reason, HasSubstr("rank 1, which has been silent"));
}

TEST(Router, FinishesACallThatAnotherRankFinishedBeforeTheJobFailed) {
  Calls calls({0, 0});
  for (const uint16_t rank : {0, 1}) calls.make(rank, 60);
  calls.make(1);
  Router& first = calls.cluster.ranks[0].router;
  Router& second = calls.cluster.ranks[1].router;
  while (first.finished() == 0) {
    if (!first.step(calls.cluster.now)) second.step(calls.cluster.now);
  }
  ASSERT_EQ(second.finished(), 0);
  second.drain(calls.cluster.now);
  EXPECT_EQ(second.finished(), 1);
}

TEST(Router, FinishesNoCallThatARankMakesAfterAnotherKnowsThatTheJobFailed) {
  Calls calls({0, 0, 0});
  for (const uint16_t rank : {0, 1}) calls.make(rank, 1);
  calls.cluster.settle();
  calls.cluster.ranks[0].router.drain(calls.cluster.now);
  calls.make(2, 1);
  calls.cluster.settle();
  for (const auto& rank : calls.cluster.ranks) EXPECT_EQ(rank.router.finished(), 0);
}

// The job cannot spread the news if the rank that left was its root.
TEST(Diagnosis, NamesARankThatLeftAlsoAfterAnotherHasFoundThat) {
  Calls calls({0, 0, 0});
  calls.cluster.ranks[0].shared().has_left = 1;
  for (const uint16_t rank : {1, 2}) {
    calls.make(rank);
    EXPECT_THAT(calls.failure_within({}, rank).reason, HasSubstr("rank 0 left the job")) << rank;
    calls.cluster.ranks[rank].router.drain(calls.cluster.now);
  }
}

TEST(Router, GivesTheJobNoCallThatFollowsOneThatARankHasSkipped) {
  Calls calls({0, 0});
  calls.make(0, 10);
  for (const uint16_t rank : {0, 1}) calls.make(rank, 10, true);
  calls.cluster.settle();
  EXPECT_EQ(calls.cluster.ranks[1].router.finished(), 0);
  EXPECT_EQ(calls.failure_within({}, 0).cause, Cause::kMismatch);
}

TEST(Router, SendsNoPieceWhileAnEarlierCallIsOnTheJob) {
  Calls calls({0, 0, 1});
  for (const uint16_t rank : {0, 1}) {
    calls.make(rank, 0);
    calls.make(rank);
  }
  calls.cluster.settle();
  EXPECT_TRUE(calls.cluster.first_ranks.ends[0].calls.empty());
}

TEST(Router, KnowsTheUsersNumberOfTheJobsCalls) {
  Calls calls({0, 0});
  for (const bool has_quorum : {false, true, false, false}) calls.make_on_all(has_quorum);
  const Router& router = calls.cluster.ranks[0].router;
  EXPECT_EQ(router.users_number(1), 4);
  for (const bool has_quorum : {true, false, true}) calls.make(0, 1, has_quorum);
  EXPECT_EQ(router.users_number(1), 4);
  EXPECT_EQ(router.users_number(2), 6);
}

TEST(Rewording, ChangesNumbersButNotAUsersWords) {
  const auto tenfold = [](uint64_t number) { return 10 * number; };
  EXPECT_EQ(renumber("rank 1 and a rank (by rank 22)", "rank ", tenfold),
            "rank 10 and a rank (by rank 220)");
  EXPECT_EQ(renumber("rank 1 aborted the job: rank 2 is odd", "rank ", tenfold),
            "rank 10 aborted the job: rank 2 is odd");
  EXPECT_EQ(replace_call("but call 9, reduce(count=2, i8), needs it", "call 1, barrier(),", "x"),
            "but call 1, barrier(), needs it");
  EXPECT_EQ(replace_call("disagree on call 9: f(a), g", "y", "a piece"),
            "disagree on a piece: f(a), g");
}

}  // namespace
}  // namespace weir::host::shm::test
