// DPU mode through a running switch: what software passes on, and what it leaves to hardware.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <rte_ethdev.h>

#include "tests/ctrl/switch/embedded_switch.hpp"
#include "tests/ctrl/switch/rig.hpp"

using weir::test::EmbeddedSwitch;

// These take the place of DPDK's in this program. With no stand-in, they call DPDK's.
rte_flow* rte_flow_create(uint16_t port_id, const rte_flow_attr* attr, const rte_flow_item* pattern,
                          const rte_flow_action* actions, rte_flow_error* error) {
  if (EmbeddedSwitch::current != nullptr) {
    return EmbeddedSwitch::current->create(*attr, pattern, actions, *error);
  }
  const auto real = reinterpret_cast<decltype(&rte_flow_create)>(dlsym(RTLD_NEXT, __func__));
  return real(port_id, attr, pattern, actions, error);
}

int rte_flow_pick_transfer_proxy(uint16_t port_id, uint16_t* proxy_port_id, rte_flow_error* error) {
  if (EmbeddedSwitch::current != nullptr) return *proxy_port_id = 0;
  const auto real =
      reinterpret_cast<decltype(&rte_flow_pick_transfer_proxy)>(dlsym(RTLD_NEXT, __func__));
  return real(port_id, proxy_port_id, error);
}

// Only a stand-in ever makes a rule here.
int rte_flow_destroy(uint16_t /*port_id*/, rte_flow* flow, rte_flow_error* /*error*/) {
  EmbeddedSwitch::current->destroy(flow);
  return 0;
}

namespace weir::test {
namespace {

using config::Dpu;
using testing::HasSubstr;

constexpr int kToCores = EmbeddedSwitch::kToCores;
const wire::Mac kOwn = mac(1);
const wire::Mac kOwnHost = mac(0xa);
const wire::Mac kGuest = mac(0xb);
const wire::Mac kFarHost = mac(0xf);
const wire::Mac kLldp = {{0x01, 0x80, 0xc2, 0, 0, 0x0e}};

config::SwitchConfig dpu_with(std::vector<Dpu::Host> hosts,
                              Dpu::Offload offload = Dpu::Offload::kAuto) {
  config::SwitchConfig config{.ports = std::vector<config::Port>(hosts.size() + 1)};
  config.bridge.addresses = {{.vlan = 7, .address = prefix("10.0.0.9/24")}};
  config.dpu = {"p0", std::move(hosts), offload};
  return config;
}

uint16_t device(const std::string& port) {
  uint16_t id = 0;
  EXPECT_EQ(rte_eth_dev_get_port_by_name(("net_ring_" + port).c_str(), &id), 0);
  return id;
}

TEST(Dpu, SoftwarePassesEveryFrameAsItIs) {
  Rig rig(dpu_with({{"p1"}}));
  Frame with_priority_alone = ethernet(kFarHost, kOwnHost, 46, 5);
  wire::store(&with_priority_alone[14], wire::BigEndian<uint16_t>(3 << 13));
  const std::vector<Frame> frames = {ethernet(kFarHost, kOwnHost),
                                     ethernet(kFarHost, kOwnHost, 1500, 1),
                                     ethernet(kFarHost, kOwnHost, 46, 4094),
                                     ethernet(kLldp, kOwnHost, 46, 0, 0x88cc),
                                     with_priority_alone,
                                     ethernet(wire::kBroadcastMac, kOwnHost, 46, 7)};
  for (const bool is_learned : {false, true}) {
    if (is_learned) {
      for (const uint16_t vlan : {1, 4094}) rig->tables().add_mac(vlan, kFarHost, 0);
    }
    for (const Frame& frame : frames) {
      rig.send(1, frame);
      EXPECT_EQ(rig.receive(0), frame);
    }
  }
  EXPECT_TRUE(rig.is_quiet(1));
}

TEST(Dpu, AnswersForItsAddressInItsVlan) {
  Rig rig(dpu_with({{"p1"}}));
  rig.send(1, arp({.sender_mac = kOwnHost, .sender = ip("10.0.0.2"), .target = ip("10.0.0.9")}, 7));
  const wire::Link answer = link_of(rig.receive(1));
  EXPECT_EQ(answer.source, kOwn);
  EXPECT_EQ(answer.vlan, 7);
}

TEST(Dpu, HardwareIsAWireForAllButItsOwnFramesAndBroadcasts) {
  for (const bool has_action : {true, false}) {
    EmbeddedSwitch hardware;
    hardware.has_representor_action = has_action;
    {
      const Rig rig(dpu_with({{"p1"}}, Dpu::Offload::kOn));
      for (const auto& [from, to] : {std::pair("p0", "p1"), {"p1", "p0"}}) {
        EXPECT_EQ(hardware.destination(device(from), kFarHost), device(to));
        EXPECT_EQ(hardware.destination(device(from), kLldp), device(to));
        EXPECT_EQ(hardware.destination(device(from), kOwn), kToCores);
        EXPECT_EQ(hardware.destination(device(from), wire::kBroadcastMac), kToCores);
      }
    }
    EXPECT_EQ(hardware.rules(), 0);
  }
}

TEST(Dpu, HardwareTellsSeveralHostPortsApartByTheirMacs) {
  const EmbeddedSwitch hardware;
  const Rig rig(dpu_with({{"p1", {kOwnHost}}, {"p2", {kGuest}}}));
  EXPECT_EQ(hardware.destination(device("p0"), kOwnHost), device("p1"));
  EXPECT_EQ(hardware.destination(device("p0"), kGuest), device("p2"));
  EXPECT_EQ(hardware.destination(device("p0"), kFarHost), kToCores);
  EXPECT_EQ(hardware.destination(device("p1"), kGuest), device("p2"));
  EXPECT_EQ(hardware.destination(device("p2"), kFarHost), device("p0"));
  EXPECT_EQ(hardware.destination(device("p2"), kLldp), kToCores);
  EXPECT_EQ(hardware.destination(device("p2"), kOwn), kToCores);
}

TEST(Dpu, LeavesNoRuleUnlessItCanHaveAll) {
  EmbeddedSwitch hardware;
  const auto rules_for = [&](const config::SwitchConfig& config) {
    Rig rig(config);
    rig.send(1, ethernet(kFarHost, kOwnHost));
    EXPECT_EQ(rig.receive(0), ethernet(kFarHost, kOwnHost));
    return hardware.rules();
  };
  EXPECT_EQ(rules_for(dpu_with({{"p1"}})), 6);
  EXPECT_EQ(rules_for(dpu_with({{"p1"}}, Dpu::Offload::kOff)), 0);
  EXPECT_EQ(rules_for(dpu_with({{"p1", {kOwnHost}}, {"p2"}})), 0);
  hardware.capacity = 5;
  EXPECT_EQ(rules_for(dpu_with({{"p1"}})), 0);
}

TEST(Dpu, DoesNotStartWithoutTheOffloadThatItDemands) {
  { const Rig starts_dpdk(dpu_with({{"p1"}})); }
  config::SwitchConfig config = dpu_with({{"p1"}}, Dpu::Offload::kOn);
  config.ports = {{.name = "p0", .device = "net_null0"}, {.name = "p1", .device = "net_null1"}};
  EXPECT_THAT([&] { const Switch refused(config); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("dpu.offload is on, but")));
}

}  // namespace
}  // namespace weir::test
