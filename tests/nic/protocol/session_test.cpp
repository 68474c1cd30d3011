// A session against a switch that the test plays, and that may say what no real one would.
#include "nic/protocol/session.hpp"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <array>
#include <deque>
#include <optional>

#include "nic/protocol/call/payloads.hpp"
#include "tests/dataplane/aggregate/recorder.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;
using aggregate::Datagram;
using aggregate::datagram_of;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using wire::Cause;
using wire::Header;
using wire::Type;

constexpr std::byte kInput{99};
constexpr uint64_t kNonce = 99;
constexpr uint32_t kFirst = UINT32_MAX;
constexpr wire::Admit kAdmission{
    .tree = 3,
    .child = 1,
    .nonce = kNonce,
    .params = {.key = 77, .first_sequence = kFirst, .chunk_bytes = 256, .window = 4},
    .lease_ms = 10'000};

class Sessions : public testing::Test, Link {
 protected:
  Sessions() { restart(); }

  void restart(Connector* connector = nullptr, uint16_t world = 2) {
    session.emplace(Settings{.job = "job",
                             .world = world,
                             .rank = 1,
                             .timeout = 30s,
                             .trees = {{{{0x0a000001}, 4800}, kNonce, 1024}},
                             .connector = connector},
                    now);
  }

  template <typename Message>
  void tell(const Message& message) {
    session->receive(wire::encode(message, wire::kVersion).bytes(), false, now);
  }

  // Gives the headers of the packets of this type that were due.
  std::vector<Header> transmit(Type type = Type::kContribution) {
    sent.clear();
    deadline = session->transmit(*this, now);
    std::vector<Header> headers;
    for (const Datagram& datagram : sent) {
      Header header;
      if (wire::decode(datagram, header) && header.type == type) headers.push_back(header);
    }
    return headers;
  }

  std::vector<uint32_t> chunks_sent() {
    std::vector<uint32_t> chunks;
    for (const Header& header : transmit()) chunks.push_back(header.call.chunk);
    return chunks;
  }

  void submit(uint64_t chunks, size_t first_chunk = 0) {
    if (!session->has_joined()) tell(kAdmission);
    std::byte* data = &buffer[first_chunk * 256];
    session->submit({{.count = chunks * 64}, data, data}, now);
  }

  static Header result_for(Header contribution) {
    contribution.type = Type::kResult;
    contribution.completions = contribution.released = contribution.received;
    return contribution;
  }

  void deliver(const Header& result, size_t bytes = 256) {
    session->receive(datagram_of(encode(result), Datagram(bytes, std::byte{7})), false, now);
  }

  void nack_missing(Header about, uint64_t poll_sent_at) {
    about.type = Type::kNack;
    wire::Nack nack{.poll_sent_at = poll_sent_at};
    nack.missing.insert(0);
    session->receive(datagram_of(encode(about), bytes_of(nack)), false, now);
  }

  // Gives how long it took.
  Duration wait_for_failure(bool switch_answers) {
    const Time start = now;
    for (transmit(); !session->has_failed() && now < start + 1h; transmit()) {
      now = deadline;
      if (switch_answers) tell(wire::Status{.nonce = kNonce});
    }
    return now - start;
  }

  Time now;
  Time deadline;
  size_t room = SIZE_MAX;
  Datagram buffer = Datagram(4096, kInput);
  std::vector<Datagram> sent;
  std::optional<Session> session;

 private:
  size_t send(const wire::Endpoint& /*to*/, std::span<const Packet> packets) override {
    const size_t taken = std::min(room, packets.size());
    room -= taken;
    for (const Packet& each : packets.first(taken)) {
      sent.push_back(datagram_of(each.head, each.body));
    }
    return taken;
  }
};

TEST_F(Sessions, ControlMessagesWithoutItsNonceAreIgnored) {
  wire::Admit foreign = kAdmission;
  ++foreign.nonce;
  tell(foreign);
  tell(wire::abort_for(kNonce + 1, {Cause::kSwitch, "go away"}));
  EXPECT_FALSE(session->has_joined() || session->has_failed());
}

TEST_F(Sessions, NeitherAPauseNorALossFurtherUpLengthensTheTimeout) {
  for (const bool is_paused : {false, true}) {
    restart();
    submit(1);
    Header result = result_for(transmit().at(0));
    result.flags = wire::kLastArrival | (is_paused ? 0 : wire::kRetransmitted);
    for (const Time end = now + 900ms; (now = is_paused ? end : deadline) < end;) transmit();
    deliver(result);
    transmit();
    submit(1, 1);
    EXPECT_THAT(chunks_sent(), ElementsAre(0));
    now += 5ms;
    EXPECT_EQ(transmit(Type::kPoll).size(), 1) << is_paused;
  }
}

TEST(ReplayMeter, OnlyAReplayThatGetsFurtherIsProgress) {
  ReplayMeter meter;
  EXPECT_TRUE(meter.gets_further(5, {1}));
  EXPECT_TRUE(meter.gets_further(5, {1}));
  EXPECT_FALSE(meter.gets_further(10, {2}));
  EXPECT_TRUE(meter.gets_further(1, {2}));
  meter.on_new_result();
  EXPECT_TRUE(meter.gets_further(1, {3}));
}

TEST_F(Sessions, UnusableTermsAreAnError) {
  for (const auto spoil : std::vector<void (*)(wire::Admit&)>{
           [](wire::Admit& a) { a.params.window = 3; },
           [](wire::Admit& a) { a.params.window = 2048; }, [](wire::Admit& a) { a.params.key = 0; },
           [](wire::Admit& a) { a.params.lanes = 65; },
           [](wire::Admit& a) { a.params.chunk_bytes = 8; },
           [](wire::Admit& a) { a.params.chunk_bytes = 1032; },
           [](wire::Admit& a) { a.params.lanes = 0; },
           [](wire::Admit& a) { a.params.features = 1U << 31; },
           [](wire::Admit& a) { a.lease_ms = 0; }}) {
    restart();
    wire::Admit admit = kAdmission;
    spoil(admit);
    tell(admit);
    EXPECT_FALSE(session->has_joined());
    EXPECT_THAT(session->failure().reason, HasSubstr("terms that this library cannot use"));
  }
}

TEST_F(Sessions, AnotherVersionIsAnErrorThatNamesBoth) {
  const wire::Echo answer{.preamble = {.type = Type::kWrongVersion}, .nonce = kNonce};
  session->receive(wire::encode(answer, 9).bytes(), false, now);
  EXPECT_THAT(session->failure().reason, testing::ContainsRegex("version 9.*version 2"));
  EXPECT_TRUE(session->is_closed());
}

TEST_F(Sessions, ASwitchThatNeverAnswersIsFoundBeforeTheTimeout) {
  EXPECT_TRUE(wait_for_failure(false) < 11s);
  EXPECT_THAT(session->failure().reason, HasSubstr("the switch at 10.0.0.1:4800 did not answer"));
}

TEST_F(Sessions, ItsOwnPauseIsNotTheSwitchsSilence) {
  tell(kAdmission);
  transmit();
  now += 20s;
  transmit();
  EXPECT_FALSE(session->has_failed());
}

TEST_F(Sessions, AnIdleRankOfALargeJobDoesNotTakeUnreadAnswersForOverload) {
  restart(nullptr, 200);
  tell(kAdmission);
  size_t heartbeats = 0;
  for (const Time end = now + 5s; now < end;) {
    transmit();
    now = deadline;
    heartbeats += sent.size();
    if (!sent.empty()) tell(wire::Status{.nonce = kNonce});
  }
  EXPECT_GE(heartbeats, 19U);
}

TEST_F(Sessions, AResultThatDiffersInAnyWayIsIgnored) {
  submit(1);
  const Header right = result_for(transmit().at(0));
  for (const auto spoil : std::vector<void (*)(Header&)>{
           [](Header& h) { ++h.key; }, [](Header& h) { ++h.epoch.attempt; },
           [](Header& h) { ++h.child; }, [](Header& h) { ++h.lane; },
           [](Header& h) { h.sequence += kAdmission.params.window; },
           [](Header& h) { h.sequence -= kAdmission.params.window; },
           [](Header& h) { ++h.call.number; }, [](Header& h) { ++h.call.chunk; },
           [](Header& h) { h.type = Type::kContribution; }, [](Header& h) { ++h.version; },
           [](Header& h) { --h.version; }}) {
    Header wrong = right;
    spoil(wrong);
    deliver(wrong);
  }
  for (const size_t bytes : {0, 255, 257}) deliver(right, bytes);
  Header zeros = right;
  zeros.flags = wire::kZeros;
  deliver(zeros);
  EXPECT_EQ(buffer, Datagram(4096, kInput));
  deliver(right);
  EXPECT_EQ(session->calls_finished(), 1U);
  EXPECT_EQ(std::ranges::count(buffer, std::byte{7}), 256);
}

TEST_F(Sessions, TheWindowWaitsForItsOldestResult) {
  submit(8);
  const std::vector<Header> first = transmit();
  ASSERT_EQ(first.size(), kAdmission.params.window);
  deliver(result_for(first[1]));
  EXPECT_THAT(chunks_sent(), IsEmpty());
  deliver(result_for(first[0]));
  const std::vector<Header> next = transmit();
  ASSERT_EQ(next.size(), 2U);
  EXPECT_EQ(next[1].received, kFirst + 2);
}

TEST_F(Sessions, AFullLinkLosesNoChunk) {
  submit(4);
  room = 2;  // The heartbeat takes one.
  EXPECT_THAT(chunks_sent(), ElementsAre(0));
  room = SIZE_MAX;
  EXPECT_THAT(chunks_sent(), ElementsAre(1, 2, 3));
}

TEST_F(Sessions, ATimeoutOnlyAsksAndAChunkIsSentAgainOnceItIsMissed) {
  submit(2);
  const Header lost = transmit().at(0);
  now = deadline;
  ASSERT_EQ(transmit(Type::kPoll).size(), 1U);
  ASSERT_EQ(sent.size(), 1U);
  const uint64_t stamp = wire::load<wire::Poll>(&sent[0][wire::kHeaderBytes]).sent_at;
  now += 1us;
  nack_missing(lost, stamp);
  EXPECT_THAT(chunks_sent(), ElementsAre(0));
  nack_missing(lost, stamp);
  nack_missing(lost, 0);
  EXPECT_THAT(chunks_sent(), IsEmpty());
}

TEST_F(Sessions, ACallWaitsOnlyForOneThatSharesItsBuffer) {
  submit(1, 0);
  submit(1, 1);
  submit(1, 0);
  const std::vector<Header> started = transmit();
  ASSERT_EQ(started.size(), 2U);
  deliver(result_for(started[0]));
  EXPECT_EQ(transmit().at(0).call.number, 2U);
}

TEST_F(Sessions, ALinkThatTakesNothingIsNotAHang) {
  submit(1);
  room = 0;
  EXPECT_TRUE(wait_for_failure(true) == 30s);
  EXPECT_THAT(session->failure().reason, HasSubstr("the link of rank 1 takes no packets"));
}

TEST_F(Sessions, AfterAFailureTheBuffersAreLeftAlone) {
  submit(1);
  const Header late = result_for(transmit().at(0));
  tell(wire::abort_for(kNonce, {Cause::kPeer, "rank 0 died"}));
  deliver(late);
  EXPECT_EQ(session->failure().reason, "rank 0 died");
  EXPECT_EQ(session->calls_finished(), 0U);
  EXPECT_EQ(buffer, Datagram(4096, kInput));
}

TEST_F(Sessions, LeavingWaitsForTheOtherRanksUntilTheTimeoutOrASilentLease) {
  const auto time_to_leave = [&](Duration others_take, bool switch_answers) {
    restart();
    submit(1);
    deliver(result_for(transmit().at(0)));
    session->leave();
    const Time start = now;
    for (transmit(); !session->is_closed() && now < start + 1h; transmit()) {
      now = deadline;
      const wire::Progress progress{.slowest_rank = 0,
                                    .calls_finished = now - start >= others_take};
      if (switch_answers) tell(wire::Status{.is_ready = 1, .nonce = kNonce, .progress = progress});
    }
    EXPECT_FALSE(session->has_failed());
    return std::chrono::floor<std::chrono::seconds>(now - start).count();
  };
  EXPECT_EQ(time_to_leave(0s, true), 0);
  EXPECT_EQ(time_to_leave(20s, true), 20);
  EXPECT_EQ(time_to_leave(1h, true), 30);
  EXPECT_EQ(time_to_leave(1h, false), 10);
}

TEST_F(Sessions, ABurstIsTakenWhateverItsRunsAre) {
  submit(3);
  submit(1, 3);
  const std::vector<Header> up = transmit();
  ASSERT_EQ(up.size(), 4U);
  const auto deliver_burst = [&](const std::vector<std::pair<size_t, size_t>>& places_and_sizes) {
    std::deque<Datagram> datagrams;
    std::vector<Arrival> burst;
    for (const auto& [place, bytes] : places_and_sizes) {
      const Datagram payload(bytes, static_cast<std::byte>(place + 1));
      burst.push_back(
          {datagrams.emplace_back(datagram_of(encode(result_for(up[place])), payload))});
    }
    session->receive(burst, now);
  };
  // The second result is too short, and the last belongs to another call.
  deliver_burst({{0, 256}, {1, 248}, {2, 256}, {3, 256}});
  EXPECT_EQ(session->calls_finished(), 0U);
  EXPECT_EQ(buffer[256], kInput);
  // The run starts and ends with a duplicate.
  buffer[0] = buffer[512] = std::byte{9};
  deliver_burst({{0, 256}, {1, 256}, {2, 256}});
  EXPECT_EQ(session->calls_finished(), 2U);
  EXPECT_THAT((std::array{buffer[0], buffer[256], buffer[512], buffer[513], buffer[1023]}),
              ElementsAre(std::byte{9}, std::byte{2}, std::byte{9}, std::byte{3}, std::byte{4}));
}

TEST_F(Sessions, ChunksOfZerosAreLeftOutBothWays) {
  std::fill_n(buffer.begin(), 512, std::byte{0});
  submit(4);
  const std::vector<Header> up = transmit();
  ASSERT_EQ(up.size(), 2U);
  EXPECT_EQ(std::pair(up[0].call.chunk, int{up[0].left_out}), std::pair(2U, 2));

  Header result = result_for(up[1]);
  result.left_out = 1;
  Header not_needed = result;
  not_needed.flags = wire::kHeaderOnly;
  deliver(not_needed, 0);
  EXPECT_EQ(buffer[512], kInput);
  deliver(result);
  EXPECT_EQ(std::pair(buffer[512], buffer[768]), std::pair(std::byte{0}, std::byte{7}));
  EXPECT_EQ(session->calls_finished(), 0U);
  // It repeats the last two results, and begins before the call.
  result.left_out = 200;
  deliver(result);
  EXPECT_EQ(session->calls_finished(), 1U);
}

TEST_F(Sessions, AQuorumNeedsItsFeature) {
  wire::Admit admit = kAdmission;
  admit.params.features = wire::kAcks;
  tell(admit);
  session->submit({{.count = 1}, buffer.data(), buffer.data(), std::make_shared<QuorumCall>()},
                  now);
  EXPECT_THAT(session->failure().reason, HasSubstr("does not support quorums"));
}

class Connections : public Sessions, public Connector {
 protected:
  Connections() {
    restart(this);
    tell(kAdmission);
    transmit();
  }

  Connector::State current;
  std::vector<uint64_t> open;

 private:
  void connect(const Request& request) override { open.push_back(request.admit.nonce); }
  Connector::State state(uint64_t /*nonce*/) const override { return current; }
  void close(uint64_t nonce) override { EXPECT_EQ(std::erase(open, nonce), 1U); }
};

TEST_F(Connections, TheJoinEndsOnlyOnceTheTransportHasConnected) {
  tell(wire::Status{.is_ready = 1, .nonce = kNonce});
  transmit();
  EXPECT_FALSE(session->has_joined());
  EXPECT_THAT(open, ElementsAre(kNonce));
  current.kind = Connector::State::Kind::kConnected;
  transmit();
  EXPECT_TRUE(session->has_joined());

  session->leave();
  for (transmit(); !session->is_closed(); transmit()) now = deadline;
  EXPECT_THAT(open, IsEmpty());
}

TEST_F(Connections, AFailureIsTheJoinsErrorAndTheSwitchIsTold) {
  current = {Connector::State::Kind::kFailed, "no queue pair"};
  transmit();
  EXPECT_EQ(session->failure().reason, "no queue pair");
  EXPECT_TRUE(wire::parse<wire::Abort>(sent.at(0)));
  EXPECT_THAT(open, IsEmpty());
}

TEST_F(Connections, OneThatNeverCompletesIsNotAHang) {
  EXPECT_TRUE(wait_for_failure(true) < 31s);
  EXPECT_THAT(session->failure().reason, HasSubstr("could not connect to it in 30 s"));
}

// The pages in between are never touched, so they cost nothing.
TEST(Operation, ReachesBeyondFourGibibytes) {
  constexpr uint64_t kPart = (uint64_t{1} << 32) + 8;
  void* mapped = mmap(nullptr, 2 * kPart, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) GTEST_SKIP() << "this machine will not map 8 GiB";
  auto* const memory = static_cast<std::byte*>(mapped);
  Operation operation{
      {.count = kPart / 4, .chunk_bytes = 4096, .collective = wire::Collective::kAllgather},
      memory,
      memory};
  operation.call.chunk = static_cast<uint32_t>(chunk_count(operation.call, 2) - 1);
  const wire::Chunk last = locate(operation.call, 2);
  EXPECT_EQ(operation.read(last, 1).data(), memory + kPart - 8);
  ResultWriter(operation, 0, 0).write(last, wire::bytes_of(uint64_t{42}));
  EXPECT_EQ(wire::load<uint64_t>(memory + 2 * kPart - 8), 42U);
  munmap(mapped, 2 * kPart);
}

TEST(Operation, AReplayedBf16ResultKeepsTheBitsOfItsNans) {
  const std::array<uint16_t, 4> result = {0xffc0, 0x7f81, 0x8000, 0x3f81};
  std::array<std::byte, 16> buffer{};
  Transfer transfer{
      .operation = {{.count = 4, .chunk_bytes = 256, .encoding = wire::Encoding::kBf16},
                    buffer.data(),
                    buffer.data()}};
  const wire::Chunk chunk = wire::locate(transfer.call(), 2);
  transfer.replay.enable(transfer.call(), 2);
  ResultWriter(transfer.operation, 0, 0).write(chunk, wire::bytes_of(result));
  transfer.replay.on_held(0);
  std::array<std::byte, 8> scratch;
  EXPECT_TRUE(
      std::ranges::equal(ContributionReader(transfer, 0).read(0, chunk, scratch.data()).payload,
                         wire::bytes_of(result)));
}

TEST(Operation, AnInt8ChunkFitsBesideTheBitmapOfAnyQuorumThatIsAllowed) {
  Operation operation{
      .call = {.count = 1, .encoding = wire::Encoding::kInt8, .kind = wire::CallKind::kPartial},
      .quorum = std::make_shared<QuorumCall>()};
  for (uint32_t chunk = wire::kMinChunkBytes; chunk <= wire::kMaxChunkBytes; chunk += 8) {
    for (uint16_t world = 64; world <= wire::kMaxRanks && 2 * wire::round_bytes(world) <= chunk;
         world += 64) {
      operation.call.chunk_bytes = operation.chunk_bytes_in(chunk, world);
      ASSERT_TRUE(wire::is_valid(operation.call, world, chunk)) << chunk << " " << world;
    }
  }
}

}  // namespace
}  // namespace weir::host
