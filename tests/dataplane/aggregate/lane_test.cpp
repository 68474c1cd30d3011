// Crafted packets in, verdicts and packets out.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "dataplane/aggregate/tree.hpp"
#include "dataplane/aggregate/tree_table.hpp"
#include "tests/dataplane/aggregate/recorder.hpp"
#include "tests/sim/random.hpp"

namespace weir::aggregate {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using wire::Header;
using wire::Op;

constexpr uint16_t kChildren = 3;
constexpr uint32_t kWindow = 4;
constexpr uint32_t kFirst = UINT32_MAX - 2;  // Every test crosses the wrap.
constexpr wire::Endpoint kJoinedFrom{{0x0a000002}, 40000};

std::vector<uint32_t> members(const wire::ChunkSet& set) {
  std::vector<uint32_t> distances;
  set.for_each([&](uint32_t distance) { distances.push_back(distance); });
  return distances;
}

class Lanes : public testing::Test {
 protected:
  Lanes() { publish(false); }
  ~Lanes() override { withdraw(); }

  void publish(bool reproducible) {
    withdraw();
    TreeSpec spec{.id = 5,
                  .params = {.key = 77,
                             .first_sequence = kFirst,
                             .chunk_bytes = wire::kMinChunkBytes,
                             .window = kWindow,
                             .lanes = 2,
                             .reproducible = reproducible,
                             .version = version,
                             .features = features}};
    for (uint16_t child = 0; child < kChildren; ++child)
      spec.add_rank({.port = child, .remote = kJoinedFrom});
    table.publish(tree.emplace(spec));
  }

  void withdraw() {
    if (!tree) return;
    table.withdraw(*tree);
    for (const auto& lane : tree->lanes()) lane->release(io);
    EXPECT_EQ(io.memory.buffers_in_use(), 0U);
  }

  // For the `index`th call, which has one float, from a child that has as few results as it may.
  static Header header(uint16_t child, uint32_t index = 0, Op op = Op::kSum) {
    return {.type = wire::Type::kContribution,
            .tree = 5,
            .child = child,
            .key = 77,
            .sequence = kFirst + index,
            .members = {child, 1},
            .received = kFirst + index - std::min(index, kWindow - 1),
            .call = {.count = 1, .number = index, .chunk_bytes = wire::kMinChunkBytes, .op = op}};
  }

  Verdict send(const Header& head, float value = 1, bool marked = false) {
    const Datagram datagram = datagram_of(encode(head), std::as_bytes(std::span(&value, 1)));
    return table.receive(arrival_lane, {.remote = source}, datagram, marked, io);
  }

  // Gives the sum that every child was sent.
  float complete(uint32_t index) {
    for (uint16_t child = 0; child < kChildren; ++child) {
      EXPECT_EQ(send(header(child, index), static_cast<float>(index + child)), Verdict::kTaken);
    }
    return io.results.back().as<float>();
  }

  wire::Nack ask(uint16_t child, const std::vector<uint32_t>& indices, uint32_t completions_seen) {
    Header head = header(child);
    head.type = wire::Type::kPoll;
    head.completions = kFirst + completions_seen;
    wire::Poll poll{.sent_at = 123};
    for (const uint32_t index : indices) poll.chunks.insert(index);
    EXPECT_EQ(table.receive(0, {}, datagram_of(encode(head), bytes_of(poll)), false, io),
              Verdict::kTaken);
    return io.others.back().as<wire::Nack>();
  }

  uint8_t version = wire::kVersion;
  wire::Features features = wire::kAllFeatures;
  uint16_t arrival_lane = 0;
  wire::Endpoint source = kJoinedFrom;
  Recorder io;
  TreeTable table;
  std::optional<Tree> tree;
};

// Otherwise the absent rank would fetch what the slot's buffer last held, for whichever job.
TEST_F(Lanes, APartialCallNeedsAPayload) {
  Header head = header(0);
  head.flags = wire::kHeaderOnly;
  head.call.kind = wire::CallKind::kPartial;
  head.call.chunk_bytes -= sizeof(uint64_t);
  const uint64_t bitmap = 0b110;
  EXPECT_EQ(table.receive(0, {}, datagram_of(encode(head), wire::bytes_of(bitmap)), false, io),
            Verdict::kMalformed);
  EXPECT_EQ(io.memory.buffers_in_use(), 0U);
}

TEST_F(Lanes, TheLastContributionSendsTheSumToEveryChild) {
  send(header(2), 1);
  send(header(0), 2, true);
  EXPECT_THAT(io.results, IsEmpty());
  send(header(1), 4);
  ASSERT_EQ(io.results.size(), kChildren);
  for (uint16_t child = 0; child < kChildren; ++child) {
    const Recorder::Sent& result = io.results[child];
    EXPECT_EQ(result.as<float>(), 7);
    EXPECT_EQ(result.path.port, child);
    EXPECT_EQ(result.header.child, child);
    EXPECT_EQ(result.header.contributors, kChildren);
    EXPECT_EQ(result.header.flags, wire::kCongested | (child == 1 ? wire::kLastArrival : 0));
  }
}

TEST_F(Lanes, ZerosCountAsAnInputAndASumOfZeroLeavesAsAHeader) {
  const auto send_zeros = [&](Header head) {
    head.flags = wire::kZeros;
    EXPECT_EQ(table.receive(0, {}, encode(head), false, io), Verdict::kTaken);
  };
  send(header(0), -0.0F);
  send_zeros(header(1));
  send(header(2), -0.0F);
  EXPECT_TRUE(io.results.back().header.has(wire::kZeros));
  EXPECT_THAT(io.results.back().body, IsEmpty());

  send_zeros(header(0, 1, Op::kProd));
  send(header(1, 1, Op::kProd), -2);
  send_zeros(header(2, 1, Op::kProd));
  EXPECT_FALSE(io.results.back().header.has(wire::kZeros));
  EXPECT_EQ(io.results.back().as<uint32_t>(), 0x8000'0000);
}

TEST_F(Lanes, AVersion1ChildGetsItsZerosInFull) {
  version = 1;
  publish(false);
  for (uint16_t child = 0; child < kChildren; ++child) {
    Header head = header(child);
    head.version = 1;
    EXPECT_EQ(send(head, 0), Verdict::kTaken);
  }
  EXPECT_EQ(io.results.back().body.size(), sizeof(float));
}

TEST_F(Lanes, EachBadFieldHasItsVerdictAndChangesNothing) {
  const std::vector<std::pair<Verdict, void (*)(Header&)>> cases = {
      {Verdict::kMalformed, [](Header& h) { h.flags = wire::kKnownFlags + 1; }},
      {Verdict::kMalformed, [](Header& h) { h.call.encoding = wire::Encoding{3}; }},
      {Verdict::kMalformed, [](Header& h) { h.flags = wire::kZeros; }},  // With a payload.
      {Verdict::kMalformed, [](Header& h) { h.call.kind = wire::CallKind{4}; }},
      {Verdict::kWrongVersion, [](Header& h) { --h.version; }},
      {Verdict::kMalformed, [](Header& h) { h.type = wire::Type::kResult; }},
      {Verdict::kMalformed, [](Header& h) { h.type = wire::Type::kPoll; }},
      {Verdict::kMalformed, [](Header& h) { h.child = kChildren; }},
      {Verdict::kMalformed, [](Header& h) { h.members.count = 2; }},
      {Verdict::kMalformed, [](Header& h) { h.members.first = 1; }},
      {Verdict::kMalformed, [](Header& h) { h.call.count = 2; }},
      {Verdict::kMalformed, [](Header& h) { h.call.dtype = wire::Dtype{200}; }},
      {Verdict::kForControl, [](Header& h) { h.type = wire::Type::kJoin; }},
      {Verdict::kWrongVersion, [](Header& h) { ++h.version; }},
      {Verdict::kUnknownJob, [](Header& h) { h.tree = 6; }},
      {Verdict::kUnknownJob, [](Header& h) { h.tree = TreeTable::kCapacity; }},
      {Verdict::kWrongKey, [](Header& h) { h.key ^= uint64_t{1} << 63; }},
      {Verdict::kWrongLane, [](Header& h) { h.lane = 1; }},
      {Verdict::kStaleSequence, [](Header& h) { --h.sequence; }},
      {Verdict::kBeyondWindow, [](Header& h) { h.sequence += 2 * kWindow; }},
  };
  for (const auto& [verdict, spoil] : cases) {
    Header head = header(0);
    spoil(head);
    EXPECT_EQ(name(send(head, 100)), name(verdict)) << testing::PrintToString(head);
  }
  EXPECT_EQ(io.results.size() + io.others.size() + io.faults.size(), 0U);
  EXPECT_EQ(io.memory.buffers_in_use(), 0U);
  EXPECT_EQ(complete(0), 3);
}

TEST_F(Lanes, EachLaneAnswersARankAtThePortThatItFirstUsed) {
  source.port = 40001;
  complete(0);
  EXPECT_EQ(io.results.back().path.remote, source);

  arrival_lane = 1;
  for (uint16_t child = 0; child < kChildren; ++child) {
    Header head = header(child);
    head.lane = 1;
    source.port = 41000 + child;
    send(head);
  }
  for (uint16_t child = 0; child < kChildren; ++child) {
    const wire::Path path{.port = child, .remote = {source.address, uint16_t(41000 + child)}};
    EXPECT_EQ(io.results.at(kChildren + child).path, path);
  }
  ask(0, {0}, 0);  // On lane 0, from an address that teaches it nothing.
  EXPECT_EQ(io.others.back().path.remote.port, 40001);
}

TEST_F(Lanes, OnlyTheJoinedAddressWithTheKeyMovesAPort) {
  source.port = 40001;
  Header stranger = header(2);
  ++stranger.key;
  EXPECT_EQ(send(stranger), Verdict::kWrongKey);
  ask(2, {0}, 0);
  EXPECT_EQ(io.others.back().path.remote, kJoinedFrom);

  ++source.address.value;
  complete(0);
  for (const Recorder::Sent& result : io.results) EXPECT_EQ(result.path.remote, kJoinedFrom);
}

TEST_F(Lanes, AnEchoMovesAPathAndALateOneNeverMovesItBack) {
  const auto challenge_at = [&](const wire::Endpoint& address) {
    source = address;
    Header probe = header(2);
    probe.type = wire::Type::kProbe;
    io.others.clear();
    send(probe);
    EXPECT_EQ(io.others.at(0).path.remote, address);
    Header response = io.others.at(0).header;
    response.type = wire::Type::kResponse;
    return response;
  };
  const auto path_after = [&](const Header& response, const wire::Endpoint& from) {
    source = from;
    EXPECT_EQ(send(response), Verdict::kTaken);
    ask(2, {0}, 0);
    return io.others.back().path.remote;
  };
  const wire::Endpoint first{{1}, 1};
  const wire::Endpoint second{{2}, 2};
  const Header old = challenge_at(first);
  EXPECT_EQ(path_after(old, second), kJoinedFrom);
  EXPECT_EQ(path_after(old, first), first);
  EXPECT_EQ(path_after(challenge_at(second), second), second);
  EXPECT_EQ(path_after(old, first), second);
}

TEST_F(Lanes, AWrongMagicIsMalformed) {
  Datagram datagram = datagram_of(encode(header(0)), wire::bytes_of(0));
  datagram[0] = std::byte{'X'};
  EXPECT_EQ(table.receive(0, {}, datagram, false, io), Verdict::kMalformed);
}

TEST_F(Lanes, ATreeOfTheOldestVersionSpeaksOnlyThat) {
  version = wire::kOldestVersion;
  publish(false);
  source.port = 40001;
  EXPECT_EQ(send(header(0)), Verdict::kWrongVersion);
  for (uint16_t child = 0; child < kChildren; ++child) {
    Header old = header(child);
    old.version = version;
    EXPECT_EQ(send(old, 2), Verdict::kTaken);
  }
  EXPECT_EQ(io.results.back().as<float>(), 6);
  EXPECT_EQ(io.results.back().header.version, version);
  EXPECT_EQ(io.results.back().path.remote, kJoinedFrom);
}

TEST_F(Lanes, AFeatureThatTheTreeLacksIsMalformed) {
  Header wants_ack = header(0);
  wants_ack.flags = wire::kAckRequested;
  Header probe = header(0);
  probe.type = wire::Type::kProbe;
  Header partial = header(0, 1);
  partial.call.kind = wire::CallKind::kPartial;
  partial.call.chunk_bytes -= sizeof(uint64_t);
  const Datagram partial_chunk =
      datagram_of(encode(partial), Datagram(sizeof(uint64_t) + sizeof(float)));
  for (const auto& [offered, verdict] :
       {std::pair(wire::kAllFeatures, Verdict::kTaken), {0, Verdict::kMalformed}}) {
    features = offered;
    publish(false);
    EXPECT_EQ(send(wants_ack), verdict);
    EXPECT_EQ(table.receive(0, {}, encode(probe), false, io), verdict);
    EXPECT_EQ(table.receive(0, {}, partial_chunk, false, io), verdict);
  }
  EXPECT_EQ(complete(0), 3);
}

TEST_F(Lanes, ALaneThatTheTreeLacksIsWrong) {
  Header head = header(0);
  head.lane = 2;
  EXPECT_EQ(table.receive(2, {}, encode(head), false, io), Verdict::kWrongLane);
}

TEST_F(Lanes, EveryOtherLengthIsMalformed) {
  for (size_t length = 0; length < wire::kHeaderBytes + 16; ++length) {
    if (length == wire::kHeaderBytes + sizeof(float)) continue;
    Datagram datagram = datagram_of(encode(header(0)), {});
    datagram.resize(length);
    datagram.shrink_to_fit();
    EXPECT_EQ(table.receive(0, {}, datagram, false, io), Verdict::kMalformed) << length;
  }
}

TEST_F(Lanes, AWithdrawnTreeIsUnknown) {
  table.withdraw(*tree);
  EXPECT_EQ(send(header(0)), Verdict::kUnknownJob);
}

TEST_F(Lanes, ADuplicateNeverCountsHoweverLate) {
  for (uint32_t index = 0; index < 5 * kWindow; ++index) {
    send(header(0, index), 1);
    for (uint32_t old = 0; old <= index; ++old) {
      EXPECT_THAT(send(header(0, old), 100),
                  testing::AnyOf(Verdict::kDuplicate, Verdict::kStaleSequence));
    }
    send(header(1, index), 2);
    send(header(2, index), 4);
    ASSERT_EQ(io.results.size(), (index + 1) * kChildren);
    EXPECT_EQ(io.results.back().as<float>(), 7);
  }
}

TEST_F(Lanes, AResultIsKeptUntilEveryChildHasIt) {
  const auto complete_knowing = [&](uint32_t index, uint32_t held_by_last_child) {
    for (uint16_t child = 0; child < kChildren; ++child) {
      Header head = header(child, index);
      head.received = kFirst + (child == 1 ? held_by_last_child : index);
      send(head);
    }
  };
  const float first = complete(0);
  for (uint32_t index = 1; index < kWindow; ++index) complete_knowing(index, 0);
  ask(1, {0}, kWindow);
  EXPECT_EQ(io.results.back().as<float>(), first);
  EXPECT_EQ(io.results.back().header.flags, wire::kRetransmitted);
  EXPECT_EQ(io.memory.buffers_in_use(), kWindow);
  complete_knowing(kWindow, kWindow);
  EXPECT_EQ(io.memory.buffers_in_use(), 1U);
}

TEST_F(Lanes, AnAnswerNamesNoWaitWhileTheChildLosesResults) {
  complete(0);
  send(header(0, 1));
  EXPECT_EQ(ask(0, {0, 1}, 1).waiting_count, 0);
  EXPECT_EQ(io.results.size(), kChildren + 1);
  EXPECT_EQ(ask(0, {1}, 1).waiting_count, 2);
}

TEST_F(Lanes, APollSortsChunksIntoMissingWaitingAndClosed) {
  complete(0);
  send(header(0, 1));
  const wire::Nack report = ask(0, {0, 1, 2, 900}, 0);
  EXPECT_EQ(report.poll_sent_at, 123U);
  EXPECT_EQ(report.results_in_flight, 1U);
  EXPECT_EQ(io.results.size(), kChildren) << "a result that may be on its way was sent again";
  EXPECT_EQ(report.waiting_for, 1);
  EXPECT_EQ(report.waiting_count, 2);
  EXPECT_THAT(members(report.missing), ElementsAre(2));

  const Lane& lane = *tree->lanes()[0];
  EXPECT_TRUE(lane.waits_for(2));
  EXPECT_FALSE(lane.waits_for(0));
  send(header(1, 1));
  send(header(2, 1));
  EXPECT_FALSE(lane.waits_for(2));
}

TEST_F(Lanes, AGapIsReportedOnceAndUnasked) {
  send(header(1, 0));
  send(header(1, 3));
  send(header(1, 2));
  ASSERT_EQ(io.others.size(), 1U);
  EXPECT_EQ(io.others[0].path.port, 1);
  EXPECT_EQ(io.others[0].header.sequence, kFirst + 1);
  EXPECT_THAT(members(io.others[0].as<wire::Nack>().missing), ElementsAre(0, 1));
}

TEST_F(Lanes, OnceAPathHasReorderedAGapMustOutlastTheWindow) {
  using namespace std::chrono_literals;
  send(header(1, 1));
  io.time += 1ms;
  send(header(1, 0));
  io.others.clear();

  send(header(1, 4));
  io.time += 1ms;
  send(header(1, 2));
  io.time += 1ms;
  send(header(1, 5));
  EXPECT_THAT(io.others, IsEmpty());
  io.time += 2ms;
  send(header(1, 6));
  ASSERT_EQ(io.others.size(), 1U);
  EXPECT_EQ(io.others[0].header.sequence, kFirst + 3);
  EXPECT_THAT(members(io.others[0].as<wire::Nack>().missing), ElementsAre(0));
}

// Version 1 cannot say which chunks are retransmissions.
TEST_F(Lanes, ARetransmissionIsNotTakenForReordering) {
  for (const uint8_t each : {wire::kOldestVersion, wire::kVersion}) {
    version = each;
    publish(false);
    io.others.clear();
    for (const uint32_t index : {1, 0, 3}) {
      Header chunk = header(1, index);
      chunk.version = version;
      if (index == 0) chunk.flags = wire::kRepaired;
      send(chunk);
    }
    EXPECT_EQ(io.others.size(), 2U);
  }
}

TEST_F(Lanes, DisagreementRaisesAFaultWithBothCalls) {
  send(header(2, 0, Op::kMax));
  EXPECT_EQ(send(header(0, 0, Op::kMin)), Verdict::kMismatch);
  ASSERT_EQ(io.faults.size(), 1U);
  const Fault& fault = io.faults[0];
  EXPECT_EQ(fault.kind, Fault::Kind::kMismatch);
  EXPECT_EQ(std::pair(fault.child, fault.call.op), std::pair(uint16_t{0}, Op::kMin));
  EXPECT_EQ(std::pair(fault.other_rank, fault.other_call.op), std::pair(uint16_t{2}, Op::kMax));
}

TEST_F(Lanes, ALaterCallOrAnInvalidOneIsNotADisagreement) {
  send(header(0));
  Header later = header(1);
  ++later.call.number;
  EXPECT_EQ(send(later), Verdict::kOutOfStep);
  EXPECT_EQ(send(header(1, 0, Op{99})), Verdict::kMalformed);
  EXPECT_THAT(io.faults, IsEmpty());
}

TEST_F(Lanes, AChildThatIsGoneIsAFaultOnlyOnceASlotNeedsIt) {
  complete(0);
  tree->mark_gone(2);
  ask(0, {0}, 1);
  EXPECT_THAT(io.faults, IsEmpty());
  send(header(0, 1));
  ask(0, {1}, 1);
  ASSERT_EQ(io.faults.size(), 1U);
  EXPECT_EQ(io.faults[0].kind, Fault::Kind::kChildIsGone);
  EXPECT_EQ(io.faults[0].child, 2);
}

TEST_F(Lanes, WithNoMemoryAContributionIsNotCounted) {
  io.has_memory = false;
  EXPECT_EQ(send(header(0), 100), Verdict::kNoSlotMemory);
  io.has_memory = true;
  EXPECT_THAT(members(ask(0, {0}, 0).missing), ElementsAre(0));
  EXPECT_EQ(complete(0), 3);
}

TEST_F(Lanes, AReproducibleSumIgnoresTheOrderOfArrival) {
  constexpr std::array<float, kChildren> kValues = {1e8F, 1, -1e8F};
  std::array<uint16_t, kChildren> order = {0, 1, 2};
  do {
    publish(true);
    for (const uint16_t child : order) send(header(child), kValues[child]);
    EXPECT_EQ(io.results.back().as<uint32_t>(), 0U);
    EXPECT_EQ(io.memory.buffers_in_use(), 1U);
  } while (std::ranges::next_permutation(order).found);
  EXPECT_EQ(io.results.size(), 6U * kChildren);
}

TEST_F(Lanes, AResultThatARankHoldsFreesWhatCameBeforeItsTurn) {
  publish(true);
  send(header(2));
  send(header(1));
  Header held = header(0);
  held.flags = wire::kReplayed;
  send(held, 42);
  EXPECT_EQ(io.results.back().as<float>(), 42);
  EXPECT_EQ(io.memory.buffers_in_use(), 1U);
}

TEST_F(Lanes, NanOnAnyRankComesThroughEveryOperation) {
  for (const Op op : {Op::kSum, Op::kAvg, Op::kMin, Op::kMax, Op::kProd}) {
    for (uint16_t carrier = 0; carrier < kChildren; ++carrier) {
      publish(false);
      io.results.clear();
      for (uint16_t child = 0; child < kChildren; ++child) {
        send(header(child, 0, op), child == carrier ? std::numeric_limits<float>::quiet_NaN() : 1);
      }
      EXPECT_TRUE(std::isnan(io.results.at(0).as<float>())) << name(op) << ' ' << carrier;
    }
  }
}

// Children that have the key, and follow no rule.
TEST_F(Lanes, NoSequenceOfPacketsExceedsTheReservation) {
  sim::Random random(1);
  for (int round = 0; round < 200; ++round) {
    publish(round % 2 == 1);
    uint32_t base = 0;
    for (int packet = 0; packet < 400; ++packet) {
      Header head = header(random.below(kChildren), base + random.below(3 * kWindow));
      head.received = kFirst + random.pick({0U, base, static_cast<uint32_t>(random.next())});
      if (send(head) == Verdict::kStaleSequence) ++base;
      ASSERT_LE(io.memory.buffers_in_use(), tree->spec().max_buffers() / tree->spec().params.lanes);
    }
  }
  EXPECT_GT(io.results.size(), 1000U);
}

}  // namespace
}  // namespace weir::aggregate
