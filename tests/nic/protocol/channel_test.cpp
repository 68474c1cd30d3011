#include "nic/protocol/reliability/channel.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace weir::host {
namespace {

using namespace std::chrono_literals;

struct QueryLog final : Link {
  size_t send(const wire::Endpoint& /*to*/, std::span<const Packet> packets) override {
    for (const Packet& packet : packets) {
      if (wire::load<wire::Preamble>(packet.head.data()).type != wire::Type::kQuery) continue;
      queries.push_back(wire::load<wire::Query>(packet.body.data()));
    }
    return packets.size();
  }

  std::vector<wire::Query> queries;
};

TEST(Channel, AsksAgainOnceForAllCopiesOfAReport) {
  Channel channel({.world = 2, .max_in_flight = 4}, {.window = 4}, 0);
  float value = 0;
  auto* const bytes = reinterpret_cast<std::byte*>(&value);
  Operation operation{.call = {.count = 1, .chunk_bytes = 256}, .send = bytes, .receive = bytes};
  QueryLog link;
  Time now{1h};
  channel.enqueue(operation, 0, 1, now);
  now = channel.transmit(link, now);
  channel.transmit(link, now);
  ASSERT_EQ(link.queries.size(), 1U);

  for (size_t round = 1; round <= 3; ++round) {
    const wire::Report report{.query_sent_at = link.queries.back().sent_at, .closed_count = 1};
    for (int copy = 0; copy < 3; ++copy) {
      now += 1us;
      channel.receive({.preamble = {.type = wire::Type::kReport}}, wire::bytes_of(report), false,
                      now);
      channel.transmit(link, now);
    }
    EXPECT_EQ(link.queries.size(), 1 + round);
  }
}

}  // namespace
}  // namespace weir::host
