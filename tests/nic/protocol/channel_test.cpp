#include "nic/protocol/reliability/channel.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace weir::host {
namespace {

using namespace std::chrono_literals;

struct PollLog final : Link {
  size_t send(const wire::Endpoint& /*to*/, std::span<const Packet> packets) override {
    for (const Packet& packet : packets) {
      if (wire::load<wire::Preamble>(packet.head.data()).type != wire::Type::kPoll) continue;
      polls.push_back(wire::load<wire::Poll>(packet.body.data()));
    }
    return packets.size();
  }

  std::vector<wire::Poll> polls;
};

TEST(Channel, PollsAgainOnceForAllCopiesOfANack) {
  Report report;
  Channel channel(1, {.world = 2, .limits = {4, 4}}, {.params = {.window = 4}}, {}, report);
  float value = 0;
  auto* const bytes = reinterpret_cast<std::byte*>(&value);
  Transfer transfer{{{.count = 1, .chunk_bytes = 256}, bytes, bytes}};
  PollLog link;
  Time now{1h};
  channel.enqueue({&transfer, 0, 1}, now);
  now = channel.transmit(link, now);
  channel.transmit(link, now);
  ASSERT_EQ(link.polls.size(), 1U);

  for (size_t round = 1; round <= 3; ++round) {
    const wire::Nack nack{.poll_sent_at = link.polls.back().sent_at, .results_in_flight = 1};
    for (int copy = 0; copy < 3; ++copy) {
      now += 1us;
      channel.on_signal({.type = wire::Type::kNack}, wire::bytes_of(nack), now);
      channel.transmit(link, now);
    }
    EXPECT_EQ(link.polls.size(), 1 + round);
  }
}

// Otherwise a finished call would copy the end of every segment.
TEST(ReleaseLog, ALaterSegmentReleasesTheEndOfAnEarlierOne) {
  std::vector<std::byte> bytes(size_t{8} * 256);
  Transfer transfer{{{.count = bytes.size() / 4, .chunk_bytes = 256}, bytes.data(), bytes.data()}};
  transfer.stripe = 1;
  transfer.replay.enable(transfer.call(), 2);
  for (uint32_t chunk = 0; chunk < 8; ++chunk) transfer.replay.on_held(chunk);
  ReleaseLog log;
  log.note({{&transfer, 0, 4, {0, 0.5}}, UINT32_MAX - 1}, UINT32_MAX);
  log.note({{&transfer, 4, 4, {0.5, 1}}, 3}, 5);
  for (uint32_t chunk = 0; chunk < 8; ++chunk) {
    const auto sent = transfer.replay.replay(transfer.operation, chunk, {.bytes = 256}, 0);
    EXPECT_EQ(sent.flags, chunk < 6 ? wire::kHeaderOnly : wire::kReplayed) << chunk;
  }
}

TEST(Report, HoldsOnlySoManyStrayDatagrams) {
  Report mailbox;
  const std::vector<std::byte> stray(8000);
  for (int burst = 0; burst < 10; ++burst) {
    Report own;
    for (int i = 0; i < 100; ++i) own.add_other(stray);
    mailbox.take(own);
  }
  EXPECT_EQ(mailbox.others.size(), 256U);
}

}  // namespace
}  // namespace weir::host
