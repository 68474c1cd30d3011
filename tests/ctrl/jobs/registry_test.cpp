// Running jobs: leases, leaving, faults, and what anyone may ask.
#include "tests/ctrl/jobs/registry_fixture.hpp"

namespace weir::jobs {
namespace {

using namespace std::chrono_literals;
using aggregate::Fault;
using testing::HasSubstr;
using wire::Cause;
using wire::Status;

class RunningJob : public RegistryFixture {
 protected:
  Verdict contribute() {
    const wire::Header header{
        .type = wire::Type::kContribution,
        .tree = admit.tree,
        .key = admit.params.key,
        .sequence = admit.params.first_sequence,
        .call = {.count = 1, .chunk_bytes = static_cast<uint16_t>(admit.params.chunk_bytes)}};
    return trees.receive(0, {}, aggregate::datagram_of(encode(header), wire::bytes_of(0)), false,
                         io);
  }

  const Peers ranks = run("job", 2);
  const wire::Admit admit = *answer<wire::Admit>(ranks[0]);
};

TEST_F(RunningJob, ASilentRankEndsItAndItsMemoryReturns) {
  ASSERT_EQ(contribute(), Verdict::kTaken);
  pass(9s);
  beat(ranks[0]);
  EXPECT_EQ(io.memory.buffers_in_use(), 1U);
  pass(1s);
  EXPECT_THAT(refusal(ranks[0]), HasSubstr("rank 1 has been silent for 10 s"));
  EXPECT_EQ(io.memory.buffers_in_use(), 0U);
  EXPECT_EQ(registry->totals().memory_reserved_bytes, 0U);
  EXPECT_EQ(registry->totals().bytes_in, 4U);
  EXPECT_EQ(contribute(), Verdict::kUnknownJob);
}

TEST_F(RunningJob, OnlyAnEchoFromANewAddressMovesARank) {
  const auto address_after = [&](const Peer& sender, uint64_t challenge) {
    tell(sender, wire::Heartbeat{.nonce = sender.join.nonce, .challenge = challenge});
    return registry->jobs(now).at(0).ranks.at(0).path.remote.address;
  };
  const auto challenge_of = [&](const Peer& sender) {
    tell(sender, wire::Heartbeat{.nonce = sender.join.nonce});
    return last_challenge;
  };
  Peer first = ranks[0];
  Peer second = ranks[0];
  first.address = {1};
  second.address = {2};
  const uint64_t old = challenge_of(first);
  EXPECT_EQ(address_after(second, old), ranks[0].address);
  EXPECT_EQ(address_after(first, old), first.address);
  EXPECT_EQ(address_after(second, challenge_of(second)), second.address);
  EXPECT_EQ(address_after(first, old), second.address);
}

TEST_F(RunningJob, OfManyOverdueRanksTheQuietestIsPinged) {
  const Peers many = run("many", 20);
  pass(100ms);
  for (const Peer& peer : std::span(many).first(19)) beat(peer);
  pass(400ms);
  last_sent.clear();
  pass(200ms);
  EXPECT_TRUE(answer<wire::Ping>(many[19]));
  EXPECT_FALSE(
      std::ranges::all_of(many, [&](const Peer& peer) { return !!answer<wire::Ping>(peer); }));
}

TEST_F(RunningJob, HeartbeatsKeepItAlive) {
  for (int round = 0; round < 5; ++round) {
    pass(9s);
    for (const Peer& rank : ranks) beat(rank);
  }
  EXPECT_EQ(registry->totals().jobs_running, 1U);
}

TEST_F(RunningJob, AFailureIsRepeatedForALeaseAndThenForgotten) {
  abort(ranks[1]);
  EXPECT_EQ(answer<Status>(ranks[1])->may_leave, 1);
  pass(9s);
  last_sent.clear();
  beat(ranks[0]);
  EXPECT_EQ(refusal(ranks[0]), "rank 1 aborted the job: oops");
  EXPECT_EQ(answer<wire::Abort>(ranks[0])->cause, Cause::kPeer);
  pass(1s);
  EXPECT_EQ(beat(ranks[0]), Verdict::kUnknownJob);
  EXPECT_THAT(refusal(ranks[0]), HasSubstr("no longer knows the job"));
}

TEST_F(RunningJob, OnlyTheFirstToReportAFailureIsCredited) {
  abort(ranks[1], {Cause::kTimeout, "too slow"});
  EXPECT_EQ(refusal(ranks[0]), "too slow (reported by rank 1)");
  const Peers at_second_switch = run("job", 2);
  abort(at_second_switch[0], {Cause::kTimeout, refusal(ranks[0])});
  EXPECT_EQ(refusal(at_second_switch[1]), refusal(ranks[0]));
}

wire::Heartbeat having(uint16_t rank, uint32_t started, uint32_t finished) {
  return {.wants_fresh_status = 1, .progress = {rank, rank, started, finished}};
}

TEST_F(RunningJob, ALingeringRankLearnsWhenTheOthersHaveCaughtUp) {
  beat(ranks[0], having(0, 3, 3));
  EXPECT_EQ(answer<Status>(ranks[0])->progress.calls_finished, 0U);
  beat(ranks[1], having(1, 3, 3));
  beat(ranks[1], having(1, 2, 1));
  beat(ranks[0], having(0, 3, 3));
  EXPECT_EQ(answer<Status>(ranks[0])->progress.calls_finished, 3U);
  for (const Peer& rank : ranks) beat(rank, {.leaving = wire::Heartbeat::kLeavesJob});
  EXPECT_EQ(answer<Status>(ranks[1])->may_leave, 1);
  EXPECT_TRUE(registry->jobs(now).empty());
  EXPECT_EQ(registry->totals().jobs_failed, 0U);
}

TEST_F(RunningJob, AStatusNamesTheSlowestRankAndTheQuietest) {
  beat(ranks[1], having(1, 7, 7));
  pass(1500ms);
  beat(ranks[0], having(0, 5, 4));
  const wire::Progress job = answer<Status>(ranks[0])->progress;
  EXPECT_EQ(std::pair(job.slowest_rank, job.calls_started), std::pair(uint16_t{0}, 5U));
  EXPECT_EQ(std::pair(job.quietest_rank, job.silent_ms), std::pair(uint16_t{1}, 1500U));
}

TEST_F(RunningJob, AFaultOfAnEarlierJobInItsPlaceIsIgnored) {
  Fault fault{.kind = Fault::Kind::kChildIsGone,
              .tree = admit.tree,
              .child = 1,
              .rank = 1,
              .key = ~admit.params.key};
  registry->port_closed(ranks[1].path().port, now);
  registry->handle(fault, now);
  EXPECT_EQ(registry->totals().jobs_running, 1U);
  fault.key = admit.params.key;
  registry->handle(fault, now);
  EXPECT_THAT(refusal(ranks[0]), HasSubstr("rank 1 died or exited, but call 1"));
}

TEST_F(RunningJob, ItEndsAtOnceWhenAllItsPortsClose) {
  for (const Peer& rank : ranks) registry->port_closed(rank.path().port, now);
  EXPECT_TRUE(registry->jobs(now).empty());
}

TEST_F(RunningJob, AnOperatorCanEndItAlone) {
  run("other", 1);
  EXPECT_FALSE(registry->abort(999, "no such job", now));
  EXPECT_TRUE(registry->abort(registry->jobs(now).at(0).id, "maintenance", now));
  EXPECT_EQ(refusal(ranks[1]), "maintenance");
  EXPECT_EQ(registry->jobs(now).at(0).state, JobView::State::kFailed);
  EXPECT_EQ(registry->jobs(now).at(1).state, JobView::State::kRunning);
}

TEST_F(RunningJob, AnAbortNeedsItsNonceAndACause) {
  abort(peers("job", 2)[0]);
  EXPECT_EQ(abort(ranks[0], {Cause::kNone}), Verdict::kMalformed);
  EXPECT_EQ(abort(ranks[0], {Cause{99}}), Verdict::kMalformed);
  EXPECT_EQ(registry->totals().jobs_running, 1U);
}

using Strangers = RegistryFixture;

TEST_F(Strangers, AnotherVersionIsToldOursAndNeverAnsweredInALoop) {
  Peer peer = peers("job", 1)[0];
  peer.join.preamble.version = wire::kVersion + 1;
  EXPECT_EQ(tell(peer, peer.join), Verdict::kWrongVersion);
  wire::WrongVersion reply = *answer<wire::WrongVersion>(peer);
  EXPECT_EQ(reply.preamble.version, wire::kVersion);
  EXPECT_EQ(wire::load<wire::Echo>(&reply).nonce, peer.join.nonce);

  last_sent.clear();
  tell(peer, reply);
  EXPECT_TRUE(last_sent.empty());
}

TEST_F(Strangers, NoAnswerIsLongerThanItsQuestion) {
  const Peer peer = peers("job", 1)[0];
  size_t answers = 0;
  for (uint8_t type = 16; type < 32; ++type) {
    for (size_t length = 0; length <= sizeof(wire::Join); ++length) {
      wire::Join message = peer.join;
      message.preamble.type = wire::Type{type};
      const aggregate::Datagram question =
          aggregate::datagram_of(bytes_of(message).first(length), {});
      last_sent.clear();
      registry->receive(peer.path(), 0, question, now);
      answers += last_sent.size();
      ASSERT_LE(last_sent[peer.path().port].size(), length) << int{type};
    }
  }
  EXPECT_GT(answers, 300U);
}

TEST_F(Strangers, AnEchoTellsOfThePort) {
  const Peer peer = peers("job", 1)[0];
  EXPECT_EQ(tell(peer, wire::Echo{.nonce = 42}), Verdict::kTaken);
  const auto reply = wire::load<wire::Echo>(last_sent.at(peer.path().port).data());
  EXPECT_EQ(reply.preamble.type, wire::Type::kEchoReply);
  EXPECT_EQ(std::tuple(reply.nonce, reply.mtu, reply.lanes), std::tuple(42, 1500, 1));
}

}  // namespace
}  // namespace weir::jobs
