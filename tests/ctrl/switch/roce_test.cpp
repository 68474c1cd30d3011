// RoCE through a running switch: bursts with damaged packets, and messages of many packets.
#include <gtest/gtest.h>

#include <map>

#include "tests/ctrl/switch/nic_bench.hpp"

namespace weir::test {
namespace {

// Takes what the switch has sent, and counts each rank's results. All must be right.
std::map<uint32_t, uint32_t> count_sums(NicBench& bench, uint64_t messages_in) {
  wait_until("the messages", [&] { return bench.rig.counted("roce_message_in") == messages_in; });
  std::map<uint32_t, Frame> messages;
  std::map<uint32_t, uint32_t> results;
  for (const Frame& frame : bench.settle()) {
    wire::RocePacket packet;
    if (!wire::parse_roce(body_of(frame), packet) || !wire::is_write(packet.op)) continue;
    EXPECT_TRUE(wire::has_intact_icrc(body_of(frame)));
    const uint32_t rank = ip_of(frame).destination - bench.ranks[0].path(0).local_address.value;
    Frame& message = messages[rank];
    message.insert(message.end(), packet.payload.begin(), packet.payload.end());
    if (!wire::ends_write(packet.op)) continue;
    wire::Header header;
    const auto payload =
        wire::decode(wire::Bytes(message).subspan(sizeof(wire::RingPrefix)), header);
    if (payload && header.type == wire::Type::kResult) {
      EXPECT_EQ(payload->size(), bench.ranks[0].join().chunk_bytes);
      EXPECT_TRUE(is_sum_of(bench.ranks.size(), *payload));
      ++results[rank];
    }
    message.clear();
  }
  return results;
}

using Counts = std::map<uint32_t, uint32_t>;

// Each damaged packet follows a good one, whose sum computes its ICRC.
TEST(Roce, NoPacketWithABadIcrcChangesASum) {
  constexpr uint32_t kChunks = 60;
  NicBench bench({.world = 2, .chunk_bytes = 944});
  std::vector<Frame> frames;
  for (uint16_t rank = 0; rank < 2; ++rank) {
    const ScriptedNic peer = bench.connect(rank, wire::Service::kReliable);
    for (uint32_t index = 0; index < kChunks; ++index) {
      const Frame good = peer.packets(index, index).front();
      Frame& bad = frames.emplace_back(good);
      bad[bad.size() - 1 - index * 17] ^= std::byte{0x40};
      frames.push_back(good);
    }
  }
  bench.nic.deliver(frames);
  EXPECT_EQ(count_sums(bench, 2 * kChunks), (Counts{{0, kChunks}, {1, kChunks}}));
  EXPECT_EQ(bench.rig.dropped("bad_icrc"), 2 * kChunks);
}

TEST(Roce, SumsInterleavedMessagesOfManyPacketsWhateverTheirPathMtus) {
  constexpr uint32_t kChunks = 5;
  NicBench bench({.world = 3, .chunk_bytes = 8112});
  std::vector<std::vector<Frame>> streams;
  for (const uint16_t path_mtu : {4096, 512, 4096}) {
    const ScriptedNic peer = bench.connect(streams.size(), wire::Service::kReliable, 0, path_mtu);
    std::vector<Frame>& stream = streams.emplace_back();
    for (uint32_t index = 0; index < kChunks; ++index) {
      for (Frame& frame : peer.packets(index, stream.size())) stream.push_back(std::move(frame));
    }
  }
  std::vector<Frame> frames;
  for (size_t at = 0; at < streams[1].size(); ++at) {
    for (const std::vector<Frame>& stream : streams) {
      if (at < stream.size()) frames.push_back(stream[at]);
    }
  }
  bench.nic.deliver(frames);
  EXPECT_EQ(count_sums(bench, 3 * kChunks), (Counts{{0, kChunks}, {1, kChunks}, {2, kChunks}}));
  EXPECT_EQ(bench.rig.counted("roce_packet_copied"), 0);
}

TEST(Roce, CountsAChunkOnceAfterPartOfItCame) {
  NicBench bench({.world = 2, .chunk_bytes = 4016});
  const ScriptedNic first = bench.connect(0, wire::Service::kUnreliable, 0, 1024);
  const ScriptedNic second = bench.connect(1, wire::Service::kUnreliable, 0, 1024);
  const std::vector<Frame> cut_short = first.packets(0, 0);
  bench.nic.deliver(std::span(cut_short).first(3));
  std::vector<Frame> damaged = first.packets(0, 4);
  damaged[2][500] ^= std::byte{1};
  bench.nic.deliver(damaged);
  bench.nic.deliver(second.packets(0, 0));
  EXPECT_EQ(count_sums(bench, 1), Counts{});
  bench.nic.deliver(first.packets(0, 8));
  bench.nic.deliver(first.packets(0, 12));
  EXPECT_EQ(count_sums(bench, 3), (Counts{{0, 1}, {1, 1}}));
}

TEST(Roce, CopiesPacketsOnceALaneMayHoldNoMore) {
  constexpr uint16_t kPathMtu = 256;
  constexpr uint32_t kHeldByEach = 8192 / kPathMtu - 1;
  constexpr uint16_t kWorld = roce::kHeldPacketsPerLane / kHeldByEach + 1;
  NicBench bench({.world = kWorld, .chunk_bytes = 8112});
  std::vector<Frame> frames;
  for (uint16_t rank = 0; rank < kWorld; ++rank) {
    const ScriptedNic peer = bench.connect(rank, wire::Service::kReliable, 0, kPathMtu);
    for (Frame& frame : peer.packets(0, 0)) frames.push_back(std::move(frame));
  }
  bench.nic.deliver(frames);
  EXPECT_EQ(count_sums(bench, kWorld).size(), kWorld);
  EXPECT_EQ(bench.rig.counted("roce_packet_copied"), kHeldByEach);
}

}  // namespace
}  // namespace weir::test
