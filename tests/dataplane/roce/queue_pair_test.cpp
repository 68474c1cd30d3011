#include <gtest/gtest.h>

#include <random>

#include "tests/dataplane/roce/peer.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;
using enum wire::RoceOp;
using roce::Verdict;
using wire::Service;
using Numbers = std::vector<uint32_t>;

constexpr uint32_t kUnlimitedAck = 0x1f;

// The syndrome and PSN of each acknowledgement.
Numbers answers(Peer& peer) {
  Numbers found;
  for (const Sent& sent : peer.flush()) {
    if (sent.parsed().op != kAcknowledge) continue;
    found.insert(found.end(), {sent.parsed().syndrome, sent.parsed().psn});
  }
  return found;
}

Numbers psns(Peer& peer) {
  Numbers found;
  for (const Sent& sent : peer.flush()) found.push_back(sent.parsed().psn);
  return found;
}

TEST(Responder, JoinsAMessageAcrossTheWrapAndAcknowledgesABurstOnce) {
  Peer peer(params_for(Service::kReliable));
  const std::vector<Buffer> messages = {counting(2 * kMtu + 5), counting(kMtu, 9)};
  for (const Sent& packet : peer.packets_of(messages[0], kLastPsn)) peer.give(packet);
  peer.give(peer.packets_of(messages[1], 2)[0]);
  EXPECT_EQ(peer.messages, messages);
  EXPECT_EQ(answers(peer), (Numbers{kUnlimitedAck, 2}));
  EXPECT_EQ(peer.taken[0].parsed().msn, 2);
  EXPECT_EQ(peer.taken[0].parsed().queue_pair, 77);
  EXPECT_EQ(answers(peer), Numbers{});
}

TEST(Responder, LeavesAMessageInThePacketsThatItCanHoldAndCopiesTheRest) {
  Peer peer(params_for(Service::kReliable));
  const Buffer message = counting(peer.queue_pair.params().region_bytes);
  for (const Sent& packet : peer.packets_of(message, kLastPsn)) {
    peer.give(packet);
    peer.can_hold = !peer.can_hold;
  }
  EXPECT_EQ(peer.messages, std::vector<Buffer>{message});
  EXPECT_EQ(peer.parts_in_place, 2);
  EXPECT_TRUE(peer.held_packets.empty());
}

TEST(Responder, ReleasesThePacketsOfAMessageThatNeverEnds) {
  Peer peer(params_for(Service::kUnreliable));
  const auto packets = peer.packets_of(counting(3 * kMtu + 1), 0);
  peer.give(packets[0]);
  peer.give(packets[1]);
  EXPECT_EQ(peer.held_packets.size(), 2);
  peer.give(packets[0]);
  EXPECT_EQ(peer.held_packets.size(), 1) << "a new message replaces it";
  peer.give(packets[2]);
  EXPECT_EQ(peer.held_packets.size(), 0) << "a gap ends it";
  peer.give(packets[0]);
  peer.queue_pair.fail(peer);
  EXPECT_EQ(peer.held_packets.size(), 0);
  EXPECT_TRUE(peer.messages.empty());
}

TEST(Responder, AcknowledgesInTheMiddleOfAMessageIfAsked) {
  Peer peer(params_for(Service::kReliable));
  wire::RoceHeaders first = peer.headers(kWriteFirst, kLastPsn, 600);
  first.wants_ack = true;
  peer.give({first, counting(kMtu)});
  EXPECT_EQ(answers(peer), (Numbers{kUnlimitedAck, kLastPsn}));
  EXPECT_EQ(peer.taken[0].parsed().msn, 0);
}

TEST(Responder, NaksAGapOnceAndExecutesNoDuplicate) {
  Peer peer(params_for(Service::kReliable));
  const auto packets = peer.packets_of(counting(3 * kMtu + 1), kLastPsn);
  peer.give(packets[0]);
  EXPECT_EQ(peer.give(packets[2]), Verdict::kOutOfSequence);
  EXPECT_EQ(peer.give(packets[3]), Verdict::kOutOfSequence);
  EXPECT_EQ(answers(peer), (Numbers{wire::kSequenceError, 0}));
  peer.give(packets[1]);
  peer.give(packets[3]);
  EXPECT_EQ(answers(peer), (Numbers{wire::kSequenceError, 1}));
  peer.give(packets[2]);
  peer.give(packets[3]);
  peer.flush();
  for (const Sent& packet : packets) EXPECT_EQ(peer.give(packet), Verdict::kDuplicate);
  EXPECT_EQ(answers(peer), (Numbers{kUnlimitedAck, 2}));
  EXPECT_EQ(peer.messages, std::vector<Buffer>{counting(3 * kMtu + 1)});
}

TEST(Responder, IsNotReadyWhileItsSendQueueIsFull) {
  Peer peer(params_for(Service::kReliable));
  while (peer.post({})) peer.flush();
  const auto packets = peer.packets_of(counting(kMtu + 1), kLastPsn);
  EXPECT_EQ(peer.give(packets[0]), Verdict::kTaken);
  EXPECT_EQ(peer.give(packets[1]), Verdict::kNotReady);
  EXPECT_EQ(peer.give(peer.packets_of(counting(8), 1)[0]), Verdict::kOutOfSequence);
  EXPECT_EQ(answers(peer), (Numbers{wire::kNotReady | 8, 0}));
  peer.answer(kUnlimitedAck, kLastPsn);
  EXPECT_EQ(peer.give(packets[1]), Verdict::kMessage);
  EXPECT_EQ(peer.messages, std::vector<Buffer>{counting(kMtu + 1)});
}

TEST(Responder, AnswersAnEmptyWriteWhateverItsKey) {
  Peer peer(params_for(Service::kUnreliable));
  peer.post({});
  peer.flush();
  wire::RoceHeaders probe = peer.headers(kWriteOnlyImmediate, 5);
  probe.key = probe.address = 0;
  EXPECT_EQ(peer.give({probe, {}}), Verdict::kTaken);
  ASSERT_EQ(peer.flush().size(), 1);
  EXPECT_EQ(peer.taken[0].parsed().message_bytes, 0);
  EXPECT_EQ(peer.taken[0].parsed().immediate, 1);
}

TEST(Responder, RefusesABadRequestAndOnRcFails) {
  struct Case {
    wire::RoceOp op;
    uint32_t message_bytes;
    uint32_t payload_bytes;
    uint8_t syndrome = wire::kInvalidRequest;
    bool follows_first = false;  // Of a message of 600 bytes.
    int64_t offset = 0;
    uint32_t key = 0xabc;
  };
  const std::vector<Case> cases = {
      {kWriteOnlyImmediate, 100, 96},
      {kWriteOnlyImmediate, kMtu + 4, kMtu + 4},
      {kWriteFirst, 600, kMtu - 4},
      {kWriteFirst, kMtu, kMtu},
      {kWriteMiddle, 0, kMtu},
      {kWriteLastImmediate, 0, 8},
      {wire::RoceOp{0x04}, 0, 8},   // SEND
      {wire::RoceOp{0x0c}, 0, 16},  // READ
      {kWriteOnlyImmediate, 8, 8, wire::kInvalidRequest, true},
      {kWriteLastImmediate, 0, kMtu, wire::kInvalidRequest, true},
      {kWriteMiddle, 0, 8, wire::kInvalidRequest, true},
      {kWriteFirst, 1001, kMtu, wire::kAccessError},
      {kWriteFirst, UINT32_MAX, kMtu, wire::kAccessError},
      {kWriteOnlyImmediate, 8, 8, wire::kAccessError, false, -1},
      {kWriteOnlyImmediate, 8, 8, wire::kAccessError, false, 993},
      {kWriteOnlyImmediate, 8, 8, wire::kAccessError, false, 0, 0xabd},
  };
  for (const Service service : {Service::kReliable, Service::kUnreliable}) {
    for (const Case& bad : cases) {
      SCOPED_TRACE(&bad - cases.data());
      Peer peer(params_for(service));
      const uint32_t psn = bad.follows_first ? 0 : kLastPsn;
      if (bad.follows_first) peer.give(peer.packets_of(counting(600), kLastPsn)[0]);
      wire::RoceHeaders headers = peer.headers(bad.op, psn, bad.message_bytes);
      headers.address += bad.offset;
      headers.key = bad.key;
      peer.give({headers, counting(bad.payload_bytes)});
      const bool is_rc = service == Service::kReliable;
      const bool starts_anew = !is_rc && bad.follows_first && bad.op == kWriteOnlyImmediate;
      EXPECT_EQ(peer.messages.size(), starts_anew ? 1 : 0);
      EXPECT_EQ(answers(peer), (is_rc ? Numbers{bad.syndrome, psn} : Numbers{}));
      EXPECT_EQ(peer.give(peer.packets_of(counting(8), psn)[0]),
                is_rc ? Verdict::kFailed : Verdict::kMessage);
    }
  }
}

TEST(Responder, OnUcAGapCostsItsMessageAndNoOther) {
  Peer peer(params_for(Service::kUnreliable));
  const auto broken = peer.packets_of(counting(3 * kMtu), kLastPsn);
  for (const size_t index : {0, 2, 1, 2}) peer.give(broken[index]);
  peer.give(broken[0]);
  for (const Sent& packet : peer.packets_of(counting(700, 3), 50)) peer.give(packet);
  EXPECT_EQ(peer.messages, std::vector<Buffer>{counting(700, 3)});
  EXPECT_TRUE(peer.flush().empty());
  EXPECT_EQ(peer.give({{.op = kWriteOnlyImmediate}, {}}), Verdict::kWrongService);
}

TEST(Responder, AnswersMarksWithACnpEvery50Microseconds) {
  Peer peer(params_for(Service::kUnreliable));
  for (uint32_t psn = 0; psn < 12; ++psn, peer.now += 10us) {
    peer.give(peer.packets_of(counting(8), psn)[0], psn != 0);
  }
  ASSERT_EQ(peer.flush().size(), 3);
  EXPECT_EQ(peer.taken[0].parsed().service, Service::kNotification);
  EXPECT_EQ(peer.taken[0].parsed().queue_pair, 77);
  EXPECT_EQ(peer.taken[0].frame.size(), 14 + 60);
}

TEST(Requester, WritesEachMessageToItsSlotAndHoldsItUntilItIsAcknowledged) {
  Peer peer(params_for(Service::kReliable));
  const Buffer body = counting(2 * kMtu + 1);
  peer.post({});
  peer.post(body);
  EXPECT_EQ(psns(peer), (Numbers{kLastPsn, 0, 1, 2}));
  const wire::RocePacket first = peer.taken[1].parsed();
  const wire::RocePacket last = peer.taken[3].parsed();
  EXPECT_EQ(first.op, kWriteFirst);
  EXPECT_EQ(first.address, 0x10000 + 1024);
  EXPECT_EQ(first.key, 0xdef);
  EXPECT_EQ(first.message_bytes, kHeadBytes + body.size());
  EXPECT_EQ(last.op, kWriteLastImmediate);
  EXPECT_EQ(last.immediate, 1);
  EXPECT_EQ(last.pad, 3);
  EXPECT_TRUE(last.wants_ack && !peer.taken[0].parsed().wants_ack);

  peer.answer(kUnlimitedAck, 3);  // It was never sent.
  EXPECT_EQ(peer.held, 2);
  peer.answer(0x05, 1);
  EXPECT_EQ(peer.held, 1);
  peer.answer(kUnlimitedAck, 2);
  EXPECT_EQ(peer.held, 0);
  EXPECT_EQ(peer.queue_pair.deadline(), kNever);
  EXPECT_FALSE(peer.post(counting(1024 - kHeadBytes + 1)));
}

TEST(Requester, GoesBackOnANakWaitsOnAnRnrNakAndProbesAfterATimeout) {
  Peer peer(params_for(Service::kReliable));
  const Buffer body = counting(3 * kMtu);
  peer.post(body);
  peer.flush();
  peer.answer(wire::kSequenceError, 0);
  EXPECT_EQ(psns(peer), (Numbers{0, 1, 2}));

  const Duration first_wait = peer.queue_pair.deadline() - peer.now;
  peer.now += first_wait;
  EXPECT_EQ(psns(peer), Numbers{0});
  EXPECT_TRUE(peer.taken[0].parsed().wants_ack);
  EXPECT_EQ(peer.queue_pair.deadline() - peer.now, 2 * first_wait);
  peer.answer(kUnlimitedAck, 1);
  EXPECT_EQ(psns(peer), Numbers{2});

  for (const auto& [code, wait] : {std::pair{1, 10us}, {13, 960us}, {0, 655360us}}) {
    peer.answer(wire::kNotReady | code, 2);
    EXPECT_EQ(psns(peer), Numbers{});
    EXPECT_EQ(peer.queue_pair.deadline() - peer.now, wait);
    peer.now += wait;
    EXPECT_EQ(psns(peer), Numbers{2});
  }
  EXPECT_EQ(peer.resent, 8);
  peer.answer(wire::kAccessError, 2);
  EXPECT_TRUE(peer.queue_pair.has_failed());
  EXPECT_EQ(peer.held, 0);
  EXPECT_EQ(peer.queue_pair.deadline(), kNever);
}

TEST(Requester, OnUcOverwritesNoSlotThatThePeerMayStillRead) {
  Peer peer(params_for(Service::kUnreliable));
  while (peer.post({})) peer.flush();
  EXPECT_EQ(peer.posted, 4);
  EXPECT_EQ(peer.held, 0);
  ASSERT_EQ(peer.flush().size(), 1);
  EXPECT_EQ(peer.taken[0].parsed().message_bytes, 0);
  EXPECT_EQ(peer.taken[0].parsed().immediate, 4);

  for (const auto& [read, posted] : {std::pair{9, 4}, {3, 7}, {1, 7}}) {
    wire::RoceHeaders news = peer.headers(kWriteOnlyImmediate, 0, 4);
    news.immediate = read;
    peer.give({news, counting(4)});
    while (peer.post({})) peer.flush();
    peer.flush();
    EXPECT_EQ(peer.posted, posted);
  }
}

// The rate of what it sends in `span` while it always has more.
double rate_over(Peer& peer, Duration span, Duration cnp_spacing = 1h) {
  static const Buffer body = counting(kMtu - kHeadBytes);
  constexpr Duration kOnTheLine = 8ns * (kMtu + wire::kRoceOverheadBytes);
  size_t packets = 0;
  Time cnp_at = peer.now + cnp_spacing;
  for (const Time end = peer.now + span; peer.now < end; peer.now += kOnTheLine) {
    if (peer.now >= cnp_at) {
      peer.give({{.service = Service::kNotification, .op = kCnp}, Buffer(16)});
      cnp_at += cnp_spacing;
    }
    peer.post(body);
    packets += peer.flush().size();
    if (!peer.taken.empty()) peer.answer(kUnlimitedAck, peer.taken.back().parsed().psn);
  }
  return static_cast<double>(packets) / static_cast<double>(span / kOnTheLine);
}

TEST(Requester, HalvesItsRateOnEachCnpAndRecoversWithoutThem) {
  Peer peer(params_for(Service::kReliable));
  EXPECT_NEAR(rate_over(peer, 1ms), 1, 0.02);
  rate_over(peer, 20us, 15us);
  EXPECT_NEAR(rate_over(peer, 250us), 0.5, 0.03);
  rate_over(peer, 1ms, 100us);
  EXPECT_LT(rate_over(peer, 1ms), 0.05);
  rate_over(peer, 20ms);
  EXPECT_NEAR(rate_over(peer, 1ms), 1, 0.02);
}

// Two queue pairs face each other, and each takes the other's ring for its region.
TEST(QueuePair, RcDeliversEveryMessageOnceAndInOrderOverABadLink) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    roce::Params params = params_for(Service::kReliable);
    params.ring_address = wire::kLaneAddress;
    params.ring_key = params.key;
    params.region_bytes = params.slots * params.slot_bytes;
    Peer sender(params);
    Peer receiver(params);
    const auto carry = [&](Peer& from, Peer& to) {
      std::vector<Sent> packets = from.flush();
      if (packets.size() > 1 && random() % 8 == 0) std::swap(packets.front(), packets.back());
      for (const Sent& packet : packets) {
        for (int copies = std::array{0, 1, 1, 1, 1, 2}[random() % 6]; copies > 0; --copies) {
          to.give(packet);
        }
      }
      from.now += 1ms;
    };
    const Buffer pattern = counting(1000);
    const auto body = [&](uint32_t number) {
      return wire::Bytes(pattern).subspan(number, number * 37 % 900);
    };
    for (int step = 0; step < 100'000 && (sender.posted < 60 || sender.held != 0); ++step) {
      if (sender.posted < 60) sender.post(body(sender.posted));
      carry(sender, receiver);
      carry(receiver, sender);
    }
    ASSERT_EQ(receiver.messages.size(), 60);
    EXPECT_EQ(sender.held, 0);
    for (uint32_t number = 0; number < 60; ++number) {
      const wire::Bytes message = receiver.messages[number];
      wire::Header header;
      ASSERT_TRUE(wire::decode(wire::Bytes(message).subspan(sizeof(wire::RingPrefix)), header));
      EXPECT_EQ(header.sequence, number);
      EXPECT_TRUE(std::ranges::equal(message.subspan(kHeadBytes), body(number)));
    }
  }
}

}  // namespace
}  // namespace weir::test
