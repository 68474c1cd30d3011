// RoCE through a running switch: bursts with damaged packets, and messages of many packets.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "tests/ctrl/switch/nic_bench.hpp"

namespace weir::test {
namespace {

// The ranks' NICs. They acknowledge, since the switch may time out on a busy machine.
class Peers {
 public:
  explicit Peers(NicBench& bench) : bench_(bench) {}

  const ScriptedNic& connect(wire::Service service, uint16_t path_mtu = wire::kMaxPathMtu) {
    return peers_.emplace_back(Peer{bench_.connect(peers_.size(), service, 0, path_mtu)}).nic;
  }

  // Once the switch has taken so many messages, each rank must have so many right results.
  void expect_sums(uint64_t messages_in, uint32_t results) {
    wait_until("the messages",
               [&] { return bench_.rig.counted("roce_message_in") == messages_in; });
    wait_until("the results", [&] {
      for (const Frame& frame : bench_.settle()) take(frame);
      for (Peer& peer : peers_) bench_.acknowledge(peer.nic);
      return std::ranges::all_of(peers_, [&](const Peer& peer) { return peer.results >= results; });
    });
    for (const Peer& peer : peers_) EXPECT_EQ(peer.results, results);
  }

 private:
  struct Peer {
    ScriptedNic nic;
    Frame message;
    uint32_t results = 0;
  };

  void take(const Frame& frame) {
    wire::RocePacket packet;
    if (!wire::parse_roce(body_of(frame), packet)) return;
    EXPECT_TRUE(wire::has_intact_icrc(body_of(frame)));
    Peer& peer = peers_.at(ip_of(frame).destination - bench_.ranks[0].path(0).local_address.value);
    if (!peer.nic.accept(packet)) return;
    peer.message.insert(peer.message.end(), packet.payload.begin(), packet.payload.end());
    if (!wire::ends_write(packet.op)) return;
    wire::Header header;
    const auto payload =
        wire::decode(wire::Bytes(peer.message).subspan(sizeof(wire::RingPrefix)), header);
    if (payload && header.type == wire::Type::kResult) {
      EXPECT_EQ(payload->size(), bench_.ranks[0].join().chunk_bytes);
      EXPECT_TRUE(is_sum_of(peers_.size(), *payload));
      ++peer.results;
    }
    peer.message.clear();
  }

  NicBench& bench_;
  std::deque<Peer> peers_;
};

// Each damaged packet follows a good one, whose sum computes its ICRC.
TEST(Roce, NoPacketWithABadIcrcChangesASum) {
  constexpr uint32_t kChunks = 60;
  NicBench bench({.world = 2, .chunk_bytes = 944});
  Peers peers(bench);
  std::vector<Frame> frames;
  for (uint16_t rank = 0; rank < 2; ++rank) {
    const ScriptedNic& peer = peers.connect(wire::Service::kReliable);
    for (uint32_t index = 0; index < kChunks; ++index) {
      const Frame good = peer.packets(index, index).front();
      Frame& bad = frames.emplace_back(good);
      bad[bad.size() - 1 - index * 17] ^= std::byte{0x40};
      frames.push_back(good);
    }
  }
  bench.nic.deliver(frames);
  peers.expect_sums(2 * kChunks, kChunks);
  EXPECT_EQ(bench.rig.dropped("bad_icrc"), 2 * kChunks);
}

TEST(Roce, SumsInterleavedMessagesOfManyPacketsWhateverTheirPathMtus) {
  constexpr uint32_t kChunks = 5;
  NicBench bench({.world = 3, .chunk_bytes = 8112});
  Peers peers(bench);
  std::vector<std::vector<Frame>> streams;
  for (const uint16_t path_mtu : {4096, 512, 4096}) {
    const ScriptedNic& peer = peers.connect(wire::Service::kReliable, path_mtu);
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
  peers.expect_sums(3 * kChunks, kChunks);
  EXPECT_EQ(bench.rig.counted("roce_packet_copied"), 0);
}

TEST(Roce, CountsAChunkOnceAfterPartOfItCame) {
  NicBench bench({.world = 2, .chunk_bytes = 4016});
  Peers peers(bench);
  const ScriptedNic& first = peers.connect(wire::Service::kUnreliable, 1024);
  const ScriptedNic& second = peers.connect(wire::Service::kUnreliable, 1024);
  const std::vector<Frame> cut_short = first.packets(0, 0);
  bench.nic.deliver(std::span(cut_short).first(3));
  std::vector<Frame> damaged = first.packets(0, 4);
  damaged[2][500] ^= std::byte{1};
  bench.nic.deliver(damaged);
  bench.nic.deliver(second.packets(0, 0));
  peers.expect_sums(1, 0);
  bench.nic.deliver(first.packets(0, 8));
  bench.nic.deliver(first.packets(0, 12));
  peers.expect_sums(3, 1);
}

TEST(Roce, CopiesPacketsOnceALaneMayHoldNoMore) {
  constexpr uint16_t kPathMtu = 256;
  constexpr uint32_t kHeldByEach = 8192 / kPathMtu - 1;
  constexpr uint16_t kWorld = roce::kHeldPacketsPerLane / kHeldByEach + 1;
  NicBench bench({.world = kWorld, .chunk_bytes = 8112});
  Peers peers(bench);
  std::vector<Frame> frames;
  for (uint16_t rank = 0; rank < kWorld; ++rank) {
    const ScriptedNic& peer = peers.connect(wire::Service::kReliable, kPathMtu);
    for (Frame& frame : peer.packets(0, 0)) frames.push_back(std::move(frame));
  }
  bench.nic.deliver(frames);
  peers.expect_sums(kWorld, 1);
  EXPECT_EQ(bench.rig.counted("roce_packet_copied"), kHeldByEach);
}

}  // namespace
}  // namespace weir::test
