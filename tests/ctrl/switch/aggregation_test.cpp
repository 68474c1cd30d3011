// Weir's own packets through a running switch: checksums, steering, shared results and memif.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "ctrl/switch/daemon/threads.hpp"
#include "dataplane/base/text.hpp"
#include "nic/transport/dpdk/device.hpp"
#include "tests/ctrl/switch/int_frame.hpp"
#include "tests/ctrl/switch/rig.hpp"
#include "tests/ctrl/switch/scripted_rank.hpp"

namespace weir::test {
namespace {

constexpr uint16_t kChunkBytes = 8192;

Frame join_of(const ScriptedRank& rank) {
  Frame frame(kDatagramOffset + sizeof(wire::Join));
  rank.write_join(frame.data());
  return frame;
}

Frame chunk_of(const ScriptedRank& rank, uint16_t lane, uint32_t index) {
  Frame frame(kPayloadOffset + kChunkBytes);
  rank.write_chunk(frame.data(), lane, index, index);
  fill_payload(&frame[kPayloadOffset], kChunkBytes, rank.join().rank);
  wire::store(&frame[kDatagramOffset - 2], udp_checksum_of(frame));
  return frame;
}

bool is_result(const Frame& frame, uint32_t world) {
  return frame.size() == kPayloadOffset + kChunkBytes &&
         is_sum_of(world, wire::Bytes(frame).subspan(kPayloadOffset));
}

// Two ranks, each on a ring device of its own.
class Pair {
 public:
  explicit Pair(uint32_t cores = 1, uint16_t queues = 1, std::vector<uint32_t> cpus = {})
      : rig({.cores = cores,
             .cpus = std::move(cpus),
             .aggregation = {.lease = std::chrono::hours(1)},
             .ports = {{.mtu = 9000}, {.mtu = 9000}},
             .bridge = {.addresses = {{1, {kSwitchAddress, 24}}}}},
            queues) {
    wait_until("admission", [this] {
      for (uint16_t port = 0; port < 2; ++port) {
        if (!ranks[port].admit()) rig.send(port, join_of(ranks[port]));
        while (!rig.is_quiet(port)) hear(port);
      }
      return ranks[0].admit() && ranks[1].admit();
    });
  }

  Frame result(uint16_t port) {
    while (true) {
      Frame frame = rig.receive(port);
      if (frame.size() > kPayloadOffset + sizeof(wire::Abort)) return frame;
    }
  }
  void hear(uint16_t port) {
    ranks[port].hear(wire::Bytes(rig.receive(port)).subspan(kDatagramOffset));
  }

  Rig rig;
  std::array<ScriptedRank, 2> ranks{{{2, 0, kChunkBytes}, {2, 1, kChunkBytes}}};
};

TEST(Aggregation, SharesOneResultAmongFramesWithGoodChecksums) {
  Pair pair;
  for (uint32_t index = 0; index < 3; ++index) {
    pair.rig.send(0, chunk_of(pair.ranks[0], 0, index));
    pair.rig.send(1, chunk_of(pair.ranks[1], 0, index), 1000);
    std::array<const void*, 2> payloads{};
    for (uint16_t port = 0; port < 2; ++port) {
      const Frame frame = pair.result(port);
      payloads.at(port) = pair.rig.shared_part;
      EXPECT_TRUE(is_result(frame, 2));
      EXPECT_EQ(ScriptedRank::addressee(frame), port);
      EXPECT_EQ(ip_of(frame).traffic_class, wire::kEcnCapable);
      EXPECT_TRUE(has_good_ip_checksum(frame));
      EXPECT_EQ(udp_checksum_of(frame), 0);
    }
    EXPECT_NE(payloads[0], nullptr);
    EXPECT_EQ(payloads[0], payloads[1]);
  }
}

TEST(Aggregation, DropsAFlippedBitAndTakesTheChunkAgain) {
  Pair pair;
  const Frame good = chunk_of(pair.ranks[0], 0, 0);
  for (const size_t at : {size_t{kDatagramOffset}, good.size() / 2, good.size() - 1}) {
    Frame bad = good;
    bad[at] ^= std::byte{0x10};
    pair.rig.send(0, bad);
  }
  pair.rig.send(1, chunk_of(pair.ranks[1], 0, 0));
  pair.rig.await_drops("bad_udp_checksum", 3);
  pair.rig.send(0, good);
  EXPECT_TRUE(is_result(pair.result(1), 2));
}

TEST(Aggregation, AFrameBehindOneLikeItIsCheckedAsIfItCameAlone) {
  Pair pair;
  const auto unsummed = [&](uint32_t index) {
    Frame frame = chunk_of(pair.ranks[0], 0, index);
    wire::store(&frame[kDatagramOffset - 2], uint16_t{0});
    return frame;
  };
  const auto reaching_the_lane = [&](size_t spoilt, bool in_one_burst) {
    pair.rig->statistics().clear_drops();
    Frame second = unsummed(0);
    second[spoilt] ^= std::byte{0x04};
    pair.rig->ports().set_forwarding(!in_one_burst);
    pair.rig.send(0, unsummed(0));
    if (!in_one_burst) pair.rig.is_quiet(0);
    pair.rig.send(0, second);
    pair.rig->ports().set_forwarding(true);
    pair.rig.is_quiet(0);
    return pair.rig.dropped("duplicate");
  };
  pair.rig.send(0, unsummed(0));
  pair.rig.is_quiet(0);
  for (size_t at = 0; at < kDatagramOffset; ++at) {
    EXPECT_EQ(reaching_the_lane(at, true), reaching_the_lane(at, false)) << at;
  }
  EXPECT_EQ(reaching_the_lane(kPayloadOffset, true), 2);
}

TEST(Aggregation, APinnedCoreWithADeviceSleepsOnlyWhileNoJobRuns) {
  Pair pair(1, 1, {control::allowed_cpus().back()});
  const auto sleeps = [&] { return pair.rig->statistics().cores().at(0).sleeps; };
  pair.rig->await_progress();
  const uint64_t before = sleeps();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(sleeps(), before);
  pair.rig->jobs().abort(pair.rig->jobs().views().at(0).id, "the test says so");
  wait_until("a sleep", [&] { return sleeps() > before; });
}

TEST(Aggregation, SteersInSoftwareWithOneQueueOrNoFlowRules) {
  for (const uint16_t queues : {1, 3}) {
    Pair pair(3, queues);
    EXPECT_EQ(pair.rig->ports().views()[0].queues, queues);
    EXPECT_EQ(pair.rig->ports().views()[0].steering, "software");
    for (uint16_t lane = 0; lane < 3; ++lane) {
      for (uint16_t port = 0; port < 2; ++port) {
        pair.rig.send(port, chunk_of(pair.ranks[port], lane, 0));
      }
      for (uint16_t port = 0; port < 2; ++port) {
        const Frame frame = pair.result(port);
        EXPECT_TRUE(is_result(frame, 2));
        EXPECT_EQ(wire::load<wire::UdpHeader>(payload_of(frame).data()).source_port,
                  wire::kDefaultUdpPort + lane);
      }
    }
    EXPECT_GE(pair.rig.counted("steered"), 4);
  }
}

TEST(Aggregation, GuardsAJobsMtuAndReturnsItsMemory) {
  Pair pair;
  pair.rig.send(0, chunk_of(pair.ranks[0], 0, 0));
  wait_until("a slot", [&] { return pair.rig->statistics().memory().slot_bytes_in_use != 0; });
  EXPECT_THROW(pair.rig->ports().set_mtu(0, 1500), std::invalid_argument);

  pair.rig->jobs().abort(pair.rig->jobs().views().at(0).id, "the test says so");
  EXPECT_THAT(
      [&] {
        for (;;) pair.hear(1);
      },
      testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("the test says so")));
  EXPECT_EQ(pair.rig->statistics().memory().slot_bytes_in_use, 0);
  EXPECT_EQ(pair.rig->statistics().memory().slot_bytes_reserved, 0);
  pair.rig->ports().set_mtu(0, 1500);
}

class Memif : public testing::Test {
 protected:
  config::Port port(config::PortMode mode) const {
    return {.kind = config::PortKind::kMemif, .device = socket_, .mode = mode, .mac = kSwitchMac};
  }
  std::unique_ptr<host::Device> connect() const { return host::open_memif({socket_, 0}); }

  static void send(host::Device& client, const Frame& frame) {
    std::byte* room = nullptr;
    wait_until("room", [&] { return client.reserve({&room, 1}) == 1; });
    std::copy(frame.begin(), frame.end(), room);
    const auto length = static_cast<uint32_t>(frame.size());
    client.commit({&length, 1});
  }

  static void join(host::Device& client, ScriptedRank& rank) {
    wait_until("admission", [&] {
      send(client, join_of(rank));
      std::array<host::Device::Frame, host::Device::kBurst> frames;
      for (const auto& frame : std::span(frames).first(client.receive(frames))) {
        rank.hear(frame.bytes.subspan(kDatagramOffset));
      }
      client.release();
      return rank.admit().has_value();
    });
  }

  const std::string socket_ = fmt::format("{}weir-{}.memif", testing::TempDir(), getpid());
};

TEST_F(Memif, ReadsAllThatAPeerSentBeforeItWent) {
  constexpr uint64_t kLives = 50;
  constexpr uint64_t kFrames = 200;
  {
    Rig rig({.ports = {port(config::PortMode::kEndpoint)}});
    for (uint64_t life = 0; life < kLives; ++life) {
      const auto client = connect();
      for (uint64_t index = 0; index < kFrames; ++index) send(*client, ethernet(mac(9), mac(8)));
    }
    rig.await_drops("not_for_us", kLives * kFrames);
    wait_until("the link to go down", [&] { return !rig->ports().views()[0].link_up; });
  }
  EXPECT_FALSE(std::filesystem::exists(socket_));
}

TEST_F(Memif, EndsTheJobOfAPeerThatReconnectsAtOnce) {
  Rig rig({.aggregation = {.lease = std::chrono::hours(1)},
           .ports = {port(config::PortMode::kEndpoint)}});
  for (uint64_t life = 1; life <= 20; ++life) {
    const auto client = connect();
    ScriptedRank rank(1, 0, kChunkBytes);
    join(*client, rank);
    EXPECT_EQ(rig->jobs().totals().jobs_admitted, life);
    EXPECT_EQ(rig->jobs().totals().jobs_running, 1);
  }
  wait_until("the memory", [&] { return rig->statistics().memory().slot_bytes_reserved == 0; });
}

// Between two memif ports a frame is never in a buffer of the switch's own.
TEST_F(Memif, AddsItsIntRecordAsItCopiesAFrame) {
  config::SwitchConfig settings{.ports = {2, port(config::PortMode::kBridge)}};
  settings.ports[1].memif_id = 1;
  settings.ports[1].mtu = 1500;
  settings.telemetry = {.node = 77, .in_band = telemetry::IntSettings{}};
  Rig rig(settings);
  const auto from = connect();
  const auto to = host::open_memif({socket_, 1});
  send(*to, ethernet(mac(9), mac(2)));
  wait_until("the MAC", [&] { return !rig->tables().macs().empty(); });
  const auto pass = [&](const Frame& frame) {
    send(*from, frame);
    std::array<host::Device::Frame, host::Device::kBurst> got;
    wait_until("the frame", [&] { return to->receive(got) == 1; });
    Frame copy(got[0].bytes.begin(), got[0].bytes.end());
    to->release();
    return copy;
  };
  const auto header_of = [](const Frame& frame) {
    return wire::load<wire::IntHeader>(&frame[kDatagramOffset]);
  };
  constexpr uint32_t kStack = kDatagramOffset + sizeof(wire::IntHeader);

  const Frame sent = int_frame(mac(2), mac(1), 1514 - kIntRecordBytes);
  const Frame grown = pass(sent);
  ASSERT_EQ(grown.size(), 1514);
  EXPECT_TRUE(has_good_checksums(grown));
  EXPECT_EQ(header_of(grown).remaining_hops, header_of(sent).remaining_hops - 1);
  EXPECT_TRUE(std::equal(sent.begin() + kStack, sent.end(), &grown[kStack + kIntRecordBytes]));
  const wire::IntHop hop = wire::read_hop(&grown[kStack], wire::kIntMeasured);
  EXPECT_EQ(std::tuple(hop.node, hop.ingress_port, hop.egress_port), std::tuple(77, 0, 1));
  EXPECT_EQ(hop.egress_ns - hop.ingress_ns, hop.latency_ns);

  const Frame full = pass(grown);
  EXPECT_EQ(full.size(), grown.size());
  EXPECT_TRUE(has_good_checksums(full));
  EXPECT_NE(header_of(full).flags & wire::IntHeader::kMtuExceeded, 0);

  Frame lying = int_frame(mac(2), mac(1), 200);
  lying[kDatagramOffset + 1] = std::byte{255};
  EXPECT_EQ(pass(lying), lying);
  EXPECT_EQ(pass(ethernet(mac(2), mac(1))), ethernet(mac(2), mac(1)));
  for (const char* event : {"int_pushed", "int_no_room", "int_malformed"})
    EXPECT_EQ(rig.counted(event), 1) << event;
}

TEST_F(Memif, RefusesAnUnknownId) {
  Rig rig({.ports = {port(config::PortMode::kEndpoint)}});
  EXPECT_THAT(
      [&] {
        host::open_memif({socket_, 7});
      },
      testing::ThrowsMessage<std::exception>(testing::HasSubstr("no port has id 7")));
  EXPECT_NO_THROW(connect());
}

}  // namespace
}  // namespace weir::test
