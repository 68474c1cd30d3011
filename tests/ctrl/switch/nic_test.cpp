// A running switch on a NIC with finite rings: steering, and congestion signals from a slow core.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/port/device_port.hpp"
#include "tests/ctrl/switch/nic_bench.hpp"

namespace weir::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using wire::Service;

constexpr uint32_t kRing = dpdk::kDescriptors;

// Has one chunk summed on each lane, and returns how many packets crossed between cores.
uint64_t sum_on_each_lane(NicBench& bench, uint16_t lanes) {
  const uint64_t before = bench.rig.counted("steered");
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    bench.nic.deliver(NicBench::chunk(bench.ranks[0], lane, 0));
    EXPECT_TRUE(is_sum_of(1, bench.result()));
  }
  return bench.rig.counted("steered") - before;
}

uint64_t sum_by_roce(NicBench& bench, ScriptedNic& peer, uint32_t index) {
  const uint64_t before = bench.rig.counted("steered");
  bench.nic.deliver(NicBench::chunk(peer, index));
  EXPECT_TRUE(is_sum_of(1, bench.result(&peer)));
  return bench.rig.counted("steered") - before;
}

TEST(Nic, FlowRulesBringUdpAndRoceToTheLanesCore) {
  NicBench bench({.model = {.has_rss = false}, .cores = 3});
  EXPECT_EQ(bench.rig->ports().views()[0].steering, "flow rules");
  EXPECT_THAT(bench.rig->devices().flows(0),
              testing::Contains(HasSubstr("udp dst 4802 => queue 2")));
  EXPECT_EQ(bench.rig->devices().rx_queue(0, 2).core, 2);
  EXPECT_EQ(sum_on_each_lane(bench, 3), 0);
  for (uint16_t lane = 0; lane < 3; ++lane) {
    ScriptedNic peer = bench.connect(0, Service::kUnreliable, lane);
    EXPECT_EQ(sum_by_roce(bench, peer, 1), 0);
  }
}

TEST(Nic, RoceWithoutItsFlowLabelCrossesCores) {
  NicBench bench({.cores = 2});
  ScriptedNic peer = bench.connect(0, Service::kReliable, 1);
  peer.source_port = 50000;
  EXPECT_EQ(sum_by_roce(bench, peer, 0), 1);
}

TEST(Nic, RocePacketsWithTheSameHeadersReachTheirOwnLanes) {
  NicBench bench({.cores = 2});
  const ScriptedNic first = bench.connect(0, Service::kUnreliable, 0);
  ScriptedNic second = bench.connect(0, Service::kUnreliable, 1);
  second.source_port = first.source_port;
  const uint64_t before = bench.rig.counted("steered");
  bench.nic.deliver(std::vector{NicBench::chunk(first, 0), NicBench::chunk(second, 0),
                                NicBench::chunk(first, 1)});
  wait_until("three results", [&] { return bench.rig.counted("roce_message_out") == 3; });
  EXPECT_EQ(bench.rig.counted("steered") - before, 1);
}

TEST(Nic, KeepsTheRulesForUdpIfThoseForRoceAreRefused) {
  NicBench bench({.model = {.flow_rules = 2, .has_rss = false}, .cores = 2});
  EXPECT_EQ(bench.rig->ports().views()[0].steering, "flow rules, and software for RoCE");
  EXPECT_EQ(sum_on_each_lane(bench, 2), 0);
  ScriptedNic peer = bench.connect(0, Service::kUnreliable, 1);
  EXPECT_EQ(sum_by_roce(bench, peer, 1), 1);
}

TEST(Nic, LeavesNoRuleIfALaneCannotHaveOne) {
  NicBench bench({.model = {.flow_rules = 1}, .cores = 2});
  EXPECT_EQ(bench.rig->ports().views()[0].steering, "RSS and software");
  EXPECT_EQ(bench.nic.flow_rules(), 0);
  EXPECT_EQ(sum_on_each_lane(bench, 2), 1);
}

NicModel with_switchs_mac(NicModel model) {
  model.mac = kSwitchMac;
  return model;
}

// The loopback interface stands for the kernel's. Its MTU needs no change, and it has no RoCE.
NicModel shared_mlx5() {
  NicModel model = with_switchs_mac(NicModel::mlx5("lo"));
  model.configures_mtu = false;
  return model;
}

TEST(Nic, AnIsolatedPortSteersRoceToEachCoreAndLeavesTheRestToTheKernel) {
  constexpr uint16_t kLanes = 4;
  NicBench bench({.model = shared_mlx5(), .cores = kLanes});
  EXPECT_EQ(bench.rig->ports().views()[0].steering, "flow rules");
  uint64_t crossed = sum_on_each_lane(bench, kLanes);
  for (uint16_t lane = 0; lane < kLanes; ++lane) {
    ScriptedNic peer = bench.connect(0, Service::kUnreliable, lane);
    for (uint32_t index = 1; index <= 25; ++index) crossed += sum_by_roce(bench, peer, index);
    if (lane != kLanes - 1) continue;
    peer.source_port = 50000;
    EXPECT_EQ(sum_by_roce(bench, peer, 26), 1);
  }
  EXPECT_EQ(crossed, 0);

  size_t for_kernel = 0;
  bench.nic.on_kernel_frame([&](const Frame&) { ++for_kernel; });
  bench.nic.deliver(ipv4(kSwitchMac, mac(9), {.length = 46, .destination = kSwitchAddress.value}));
  bench.nic.deliver(ethernet(wire::kBroadcastMac, mac(9)));
  EXPECT_EQ(for_kernel, 2);
}

TEST(Nic, AnIsolatedPortWithNoRuleForRoceRefusesIt) {
  NicModel model = shared_mlx5();
  model.flow_rules = 1;
  NicBench bench({.model = model});
  const ScriptedNic peer(bench.ranks[0], Service::kReliable);
  Frame connect(wire::link_bytes(0) + config::kMaxMtu);
  connect.resize(peer.write_connect(connect.data()));
  bench.nic.deliver(connect);
  std::optional<wire::Connected> answer;
  while (!answer) {
    answer = wire::parse<wire::Connected>(wire::Bytes(bench.receive()).subspan(kDatagramOffset));
  }
  EXPECT_EQ(answer->answer, wire::Connected::Answer::kPortHasNoRoce);
}

TEST(Nic, AnIsolatedPortLeavesRoceToAKernelThatHasIt) {
  Rig::start_dpdk();
  const FakeEthdev nic(shared_mlx5());
  const pipeline::Pools pools({.small = 1, .frames = 2 * kRing, .slots = 1, .slot_bytes = 1024},
                              {.on_heap = false});
  const pipeline::DevicePort port(
      0, dpdk::Ethdev(nic.device()),
      {.mtu = 1500, .udp_port = 4800, .is_isolated = true, .kernel_has_roce = true}, pools);
  EXPECT_FALSE(port.traits().takes_roce);
  EXPECT_THAT(port.traits().flows, testing::ElementsAre("udp dst 4800 => queue 0"));
}

TEST(Nic, EveryKindCarriesJumboChunks) {
  for (const NicModel& model : {with_switchs_mac(NicModel::ena()), NicModel::virtual_function(),
                                NicModel::e1000(), NicModel::virtio()}) {
    SCOPED_TRACE(model.driver);
    NicBench bench({.model = model, .chunk_bytes = wire::kMaxChunkBytes});
    bench.nic.deliver(NicBench::chunk(bench.ranks[0], 0, 0));
    const Frame payload = bench.result();
    EXPECT_EQ(payload.size(), wire::kMaxChunkBytes);
    EXPECT_TRUE(is_sum_of(1, payload));
    EXPECT_FALSE(bench.nic.is_promiscuous());
  }
}

TEST(Nic, APortThatWouldHearNothingDoesNotStart) {
  EXPECT_THAT([] { const NicBench bench({.model = NicModel::ena()}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("no MAC address but its own")));
  const FakeEthdev function(NicModel::virtual_function());
  const config::SwitchConfig bridge{
      .ports = {{.device = function.device(), .mode = config::PortMode::kBridge}}};
  EXPECT_THAT([&] { const Rig rig(bridge); },
              ThrowsMessage<std::runtime_error>(HasSubstr("no promiscuous mode")));
}

TEST(Nic, AFunctionWhoseHostRefusesTheMacDoesNotStart) {
  for (const NicModel& model : {NicModel::untrusted_iavf(), NicModel::untrusted_ixgbevf()}) {
    SCOPED_TRACE(model.driver);
    EXPECT_THAT([&] { const NicBench bench({.model = model}); },
                ThrowsMessage<std::runtime_error>(HasSubstr("ip link set PF vf NUMBER mac")));
    // With that remedy, the address is the function's own.
    NicBench bench({.model = with_switchs_mac(model)});
    bench.nic.deliver(NicBench::chunk(bench.ranks[0], 0, 0));
    EXPECT_TRUE(is_sum_of(1, bench.result()));
  }
}

// As a kernel on the same hypervisor leaves it.
Frame with_unfinished_checksum(Frame frame) {
  const auto ip = wire::load<wire::Ipv4Header>(&frame[wire::link_bytes(0)]);
  wire::store(&frame[kDatagramOffset - sizeof(uint16_t)], wire::fold(ip.pseudo_sum()));
  return frame;
}

TEST(Nic, AnUnfinishedChecksumCountsOnlyIfTheDeviceVouchesForIt) {
  {
    NicBench bench({.model = NicModel::virtio()});
    bench.nic.deliver(with_unfinished_checksum(NicBench::chunk(bench.ranks[0], 0, 0)));
    EXPECT_TRUE(is_sum_of(1, bench.result()));
  }
  NicBench bench({.model = NicModel::e1000()});
  bench.nic.deliver(with_unfinished_checksum(NicBench::chunk(bench.ranks[0], 0, 0)));
  bench.rig.await_drops("bad_udp_checksum");
}

TEST(Nic, RanksShareTheRingOfTheSizeThatWasAskedFor) {
  {
    const NicBench bench({.world = 4, .rx_descriptors = 2048});
    EXPECT_EQ(bench.ranks[0].admit()->max_in_flight, 512);
  }
  {
    const NicBench bench({.model = {.queues = 1, .max_descriptors = 512}, .cores = 2, .world = 2});
    EXPECT_EQ(bench.ranks[0].admit()->max_in_flight, 128);
  }
  EXPECT_THAT([] { const NicBench bench({.rx_descriptors = 8192}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("4096 RX descriptors, but not 8192")));
}

TEST(Nic, ALossThatRcMendsStillReachesTheWindow) {
  NicBench bench({});
  ScriptedNic peer = bench.connect(0, Service::kReliable);
  const auto is_result_marked = [&](uint32_t index) {
    bench.nic.deliver(NicBench::chunk(peer, index));
    for (;;) {
      const Frame frame = bench.receive();
      wire::RocePacket packet;
      wire::Header header;
      const bool is_next = wire::parse_roce(body_of(frame), packet) && peer.accept(packet);
      // After a timeout, the switch sends nothing new until it has an ACK.
      bench.acknowledge(peer);
      if (is_next && wire::decode(packet.payload.subspan(sizeof(wire::RingPrefix)), header) &&
          header.call.chunk == index) {
        return header.has(wire::kCongested);
      }
    }
  };
  EXPECT_FALSE(is_result_marked(0));
  bench.nic.deliver(NicBench::chunk(peer, 2));
  EXPECT_TRUE(is_result_marked(1));
  EXPECT_FALSE(is_result_marked(2));
}

TEST(Nic, AStalledCoreLosesOnlyItsOwnLanesPackets) {
  constexpr uint32_t kSent = 2 * kRing;
  NicBench bench({.model = {.flow_rules = 0, .has_rss = false}, .cores = 2});
  std::atomic<bool> is_stalled = false;
  // Leaving this scope, also by an exception, lets the core go on.
  const auto stall = std::make_shared<int>();
  bench.nic.before_rx_burst([&is_stalled, alive = std::weak_ptr(stall)](uint16_t queue) {
    if (queue != 1 || alive.expired()) return;
    is_stalled = true;
    while (!alive.expired()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  wait_until("core 1 to stall", [&] { return is_stalled.load(); });

  for (uint32_t index = 0; index < kSent; ++index) {
    bench.nic.deliver(NicBench::chunk(bench.ranks[0], 1, index));
    wait_until("room", [&] { return bench.nic.rx_waiting(0) < kRing / 2; });
  }
  bench.nic.deliver(NicBench::chunk(bench.ranks[0], 0, 0));
  EXPECT_TRUE(is_sum_of(1, bench.result()));
  EXPECT_EQ(bench.nic.missed(), 0);
  EXPECT_GE(bench.rig.dropped("core_busy"), kSent - kRing);
  EXPECT_LT(bench.rig.dropped("core_busy"), kSent);
}

// A sender whose rate is a multiple of the core's, because it runs between the core's RX bursts.
class PacedSender {
 public:
  struct Seen {
    uint32_t results = 0;
    uint32_t marked = 0;
    uint32_t cnps = 0;
    uint32_t queue_at_first_mark = 0;
    bool was_last_marked = false;
  };

  // It sends `first` chunks at once. Then for every four results it sends `before_mark` chunks,
  // and after the first mark `after_mark`.
  struct Pace {
    uint32_t first = 0;
    uint32_t before_mark = 0;
    uint32_t after_mark = 0;
  };

  static Seen run(const NicModel& model, bool uses_roce, const Pace& pace) {
    PacedSender sender(pace);
    NicBench bench({.model = model});
    std::optional<ScriptedNic> peer;
    if (uses_roce) peer.emplace(bench.connect(0, Service::kUnreliable));
    bench.nic.before_rx_burst([&](uint16_t) { sender.step(bench, peer); });
    wait_until("the queue to empty", [&] { return sender.is_done_ || bench.nic.missed() != 0; });
    bench.nic.before_rx_burst({});
    bench.settle();
    EXPECT_EQ(bench.nic.missed(), 0);
    EXPECT_EQ(bench.rig.counted("backlog_marked"), sender.seen_.marked);
    return sender.seen_;
  }

 private:
  explicit PacedSender(const Pace& pace) : pace_(pace), quarters_(4 * pace.first) {}

  void step(NicBench& bench, const std::optional<ScriptedNic>& peer) {
    while (const auto frame = bench.nic.take()) hear(*frame, peer.has_value());
    std::vector<Frame> frames;
    for (; quarters_ >= 4; quarters_ -= 4, ++sent_) {
      frames.push_back(peer ? NicBench::chunk(*peer, sent_)
                            : NicBench::chunk(bench.ranks[0], 0, sent_));
    }
    bench.nic.deliver(frames);
    is_done_ = seen_.results == sent_;
  }

  void hear(const Frame& frame, bool is_roce) {
    wire::Bytes datagram = wire::Bytes(frame).subspan(kDatagramOffset);
    if (wire::RocePacket packet; is_roce && wire::parse_roce(body_of(frame), packet)) {
      seen_.cnps += packet.service == Service::kNotification ? 1 : 0;
      datagram = packet.payload.subspan(sizeof(wire::RingPrefix));
    }
    wire::Header header;
    if (!wire::decode(datagram, header) || header.type != wire::Type::kResult) return;
    ++seen_.results;
    seen_.was_last_marked = header.has(wire::kCongested);
    if (seen_.was_last_marked && seen_.marked++ == 0) {
      seen_.queue_at_first_mark = sent_ - seen_.results;
    }
    quarters_ += seen_.marked == 0 ? pace_.before_mark : pace_.after_mark;
  }

  const Pace pace_;
  uint32_t quarters_;  // Of chunks that are due.
  uint32_t sent_ = 0;
  Seen seen_;
  std::atomic<bool> is_done_ = false;
};

// Whether the device counts its descriptors, and whether the rank uses RoCE.
class SlowCore : public testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  static bool uses_roce() { return std::get<1>(GetParam()); }
  static PacedSender::Seen run(const PacedSender::Pace& pace) {
    return PacedSender::run({.counts_rx_descriptors = std::get<0>(GetParam())}, uses_roce(), pace);
  }
};

TEST_P(SlowCore, SignalsCongestionBeforeItsRingOverflows) {
  const PacedSender::Seen seen = run({.first = 128, .before_mark = 5, .after_mark = 3});
  EXPECT_GT(seen.queue_at_first_mark, kRing / 4);
  EXPECT_LT(seen.queue_at_first_mark, kRing / 2);
  EXPECT_FALSE(seen.was_last_marked);
  EXPECT_EQ(seen.cnps != 0, uses_roce());
}

TEST_P(SlowCore, SignalsNothingForALongQueueThatDrains) {
  const PacedSender::Seen seen = run({.first = 600});
  EXPECT_EQ(seen.results, 600);
  EXPECT_EQ(seen.marked + seen.cnps, 0);
}

INSTANTIATE_TEST_SUITE_P(Nic, SlowCore, testing::Combine(testing::Bool(), testing::Bool()));

}  // namespace
}  // namespace weir::test
