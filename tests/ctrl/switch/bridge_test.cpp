// Bridging, queues and captures, through a running switch.
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "dataplane/base/text.hpp"
#include "tests/ctrl/switch/rig.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

const wire::Mac kA = mac(0xa);
const wire::Mac kB = mac(0xb);

config::SwitchConfig bridge_of(std::vector<config::Port> ports) {
  return {.ports = std::move(ports)};
}

TEST(Bridge, FloodsUntilItHasLearnedAndFollowsAMove) {
  Rig rig(bridge_of({{}, {}, {}}));
  const Frame to_b = ethernet(kB, kA);
  rig.send(0, to_b);
  EXPECT_EQ(rig.receive(1), to_b);
  EXPECT_EQ(rig.receive(2), to_b);
  EXPECT_TRUE(rig.is_quiet(0));

  for (const uint16_t port : {1, 2}) {
    rig.announce(port, kB);
    rig.send(0, to_b);
    EXPECT_EQ(rig.receive(port), to_b);
    EXPECT_TRUE(rig.is_quiet(3 - port));
  }
  rig.send(2, ethernet(kB, mac(0xc)));
  rig.await_drops("same_port");
}

TEST(Bridge, ForgetsTheSilentButNotTheStatic) {
  config::SwitchConfig config = bridge_of({{}, {}});
  config.bridge.ageing = 1s;
  Rig rig(config);
  rig->tables().add_mac(1, kB, 1);
  rig.announce(0, kA);
  rig.send(0, ethernet(kA, kB));  // Which must not move it.
  wait_until("ageing", [&] { return rig->tables().macs().size() == 1; });
  EXPECT_EQ(rig->tables().macs()[0].mac, kB);
  EXPECT_EQ(rig->tables().macs()[0].port, 1);
  EXPECT_THROW(rig->tables().add_mac(7, kA, 0), std::invalid_argument);
  EXPECT_THROW(rig->tables().add_mac(1, kA, 9), std::invalid_argument);
}

TEST(Bridge, FloodsWhatAFullTableCannotHold) {
  config::SwitchConfig config = bridge_of({{}, {}});
  config.bridge.max_macs = 64;
  Rig rig(config);
  for (int round = 0; round < 5; ++round) {
    for (uint8_t source = 64; source < 128; ++source) rig.announce(0, mac(source));
    rig.send(1, ethernet(mac(64), kB));
    EXPECT_EQ(link_of(rig.receive(0)).source, kB);
    EXPECT_EQ(rig->tables().macs().size(), 64);
    rig->tables().flush_macs();
    EXPECT_TRUE(rig->tables().macs().empty());
  }
  EXPECT_EQ(rig.counted("mac_table_full"), 5);
}

TEST(Bridge, KeepsVlansApartAndTagsOnTrunks) {
  Rig rig(bridge_of({{.vlan = 10}, {.vlan = 20}, {.vlans = {10, 20}}}));
  rig.send(0, ethernet(kB, kA));
  EXPECT_EQ(rig.receive(2), ethernet(kB, kA, 46, 10));
  EXPECT_TRUE(rig.is_quiet(1));

  rig.send(2, ethernet(kA, kB, 1500, 20));
  EXPECT_EQ(rig.receive(1), ethernet(kA, kB, 1500));
  EXPECT_TRUE(rig.is_quiet(0));

  rig.send(2, ethernet(kA, kB));
  rig.send(2, ethernet(kA, kB, 46, 30));
  rig.send(0, ethernet(kB, kA, 46, 20));
  rig.await_drops("wrong_vlan", 3);
}

TEST(Bridge, DeliversFramesWholeOrCountsThem) {
  Rig rig(bridge_of({{.mtu = 9000}, {.mtu = 9000}, {.mtu = 1500}}));
  rig.announce(1, kB);
  rig.announce(2, mac(0xc));
  for (const uint16_t segment_bytes : {12000, 2048, 13}) {
    rig.send(0, ethernet(kB, kA, 9000), segment_bytes);
    EXPECT_EQ(rig.receive(1), ethernet(kB, kA, 9000));
  }
  rig.send(0, ethernet(kB, kA, 9001));
  rig.send(0, ethernet(kB, kA, 11000), 2048);
  rig.await_drops("oversize", 2);

  rig.send(0, ethernet(mac(0xc), kA, 1501));
  rig.send(0, ethernet(mac(0xc), kA, 1500));
  EXPECT_EQ(rig.receive(2).size(), 1514);
  EXPECT_EQ(rig->statistics().port(2).tx_dropped, 1);
  rig->ports().set_mtu(2, 1501);
  rig.send(0, ethernet(mac(0xc), kA, 1501));
  EXPECT_EQ(rig.receive(2).size(), 1515);
  EXPECT_THROW(rig->ports().set_mtu(2, 20000), std::invalid_argument);

  rig.send(0, Frame(13));
  rig.await_drops("truncated");
  rig.send(0, ethernet(kB, wire::kBroadcastMac));
  rig.await_drops("bad_source_mac");
  rig->statistics().clear_port(0);
  EXPECT_EQ(rig->statistics().port(0).rx_packets + rig->statistics().port(0).rx_dropped, 0);
  EXPECT_EQ(rig.dropped("too_big"), 1);
}

TEST(Bridge, ReadsNoPortWhileStopped) {
  Rig rig(bridge_of({{}, {}}));
  rig->ports().set_forwarding(false);
  rig.send(0, ethernet(kB, kA));
  rig->ports().set_forwarding(false);
  EXPECT_EQ(rig->statistics().port(0).rx_packets, 0);
  rig->ports().set_forwarding(true);
  EXPECT_EQ(rig.receive(1), ethernet(kB, kA));
}

TEST(Bridge, LosesNothingWhileItsTablesChange) {
  config::SwitchConfig config = bridge_of({{}, {}});
  config.cores = 2;
  Rig rig(config);
  const std::jthread changer([&](const std::stop_token& stop) {
    for (uint32_t turn = 0; !stop.stop_requested(); ++turn) {
      rig->tables().add_mac(1, kB, 1);
      rig->ports().set_queue(1, {.rate_bps = turn % 2 * 1'000'000'000ULL});
      rig->ports().set_mtu(1, 1500 + turn % 2);
      rig->tables().delete_mac(1, kB);
      rig->tables().flush_macs();
    }
  });
  for (int burst = 0; burst < 100; ++burst) {
    for (size_t bytes = 46; bytes < 96; ++bytes) rig.send(0, ethernet(kB, kA, bytes));
    for (size_t bytes = 46; bytes < 96; ++bytes) ASSERT_EQ(rig.receive(1), ethernet(kB, kA, bytes));
  }
}

TEST(Queue, BacksUpBehindAFullPortThenMarksThenDrops) {
  constexpr uint32_t kFrameBytes = 1000;
  constexpr uint32_t kFits = Rig::kRingFrames + 40;
  Rig rig(bridge_of({{}, {}}));
  rig->ports().set_queue(1, {.limit_bytes = 40 * kFrameBytes, .ecn = {10'000, 20'000, 0.5}});
  rig.announce(1, kB);
  const auto await_depth = [&](uint32_t frames) {
    wait_until("the queue",
               [&] { return rig->statistics().queues()[1].depth_bytes == frames * kFrameBytes; });
  };
  for (uint32_t index = 0; index < kFits + 3; ++index) {
    const uint8_t ecn = index == kFits - 1 ? 0 : wire::kEcnCapable;
    rig.send(0, ipv4(kB, kA, {.traffic_class = ecn, .length = kFrameBytes - 14, .id = index}));
    // Marks go by the queue that stands, so it has to stand at each side of the thresholds.
    if (index == Rig::kRingFrames + 10 || index == Rig::kRingFrames + 20) {
      await_depth(index + 1 - Rig::kRingFrames);
    }
  }
  rig.await_drops("queue_full", 3);
  await_depth(40);

  uint64_t marked = 0;
  for (uint32_t index = 0; index < kFits; ++index) {
    const Frame frame = rig.receive(1);
    EXPECT_EQ(ip_of(frame).id, index);
    EXPECT_TRUE(has_good_ip_checksum(frame));
    marked += static_cast<int>(ip_of(frame).is_marked());
    if (index <= Rig::kRingFrames + 10 || index > Rig::kRingFrames + 20) {
      EXPECT_EQ(ip_of(frame).is_marked(), index > Rig::kRingFrames + 20 && index != kFits - 1);
    }
  }
  EXPECT_EQ(rig->statistics().queues()[1].marked, marked);
}

TEST(Queue, IsNeverFasterThanItsRate) {
  Rig rig(bridge_of({{}, {.queue = {.rate_bps = 4'000'000}}}));
  const Time start = std::chrono::steady_clock::now();
  for (int index = 0; index < 100; ++index) rig.send(0, ethernet(kB, kA, 986));
  for (int index = 0; index < 100; ++index) rig.receive(1);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 195ms);  // 2 ms a frame, less the burst.
}

TEST(Queue, GivesUpOnAPeerThatStopped) {
  Rig rig(bridge_of({{}, {}}));
  for (uint32_t index = 0; index < Rig::kRingFrames + 5; ++index) rig.send(0, ethernet(kB, kA));
  rig.await_drops("port_stalled", 5);
}

TEST(Capture, EndsAtItsLimitAndOverwritesNothing) {
  const std::string path = fmt::format("{}weir-{}.pcapng", testing::TempDir(), getpid());
  Rig rig(bridge_of({{}, {}}));
  rig->captures().start({.path = path, .port = 1, .max_packets = 3});
  EXPECT_THROW(rig->captures().start({.path = path + "2"}), std::invalid_argument);
  for (int index = 0; index < 5; ++index) rig.send(0, ethernet(kB, kA));
  wait_until("the capture to end", [&] { return !rig->captures().view().running; });
  EXPECT_EQ(rig->captures().stop().packets, 3);
  EXPECT_THROW(rig->captures().start({.path = path}), std::runtime_error);
  EXPECT_EQ(std::filesystem::file_size(path), rig->captures().view().bytes);
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace weir::test
