#include <gmock/gmock.h>

#include "dataplane/base/text.hpp"
#include "tests/ctrl/config/support.hpp"

namespace weir::config {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using SwitchFile = WithFiles;

constexpr const char* kEverything = R"(version: 1
name: tor-1
cores: [2, 4-5]
udp_port: 5000
hugepages: no
aggregation: {memory: 16MiB, max_jobs: 5, max_chunk: 4KiB, window: 64, lease: 1500ms}
tenants:
  guests: {memory: 2MB, max_jobs: 1}
ports:
  nic: {device: "0000:3B:00.0,dv_flow_en=1", address: 10.9.0.2/24, gateway: 10.9.0.1}
  access: {interface: eth0, vlan: 10, queue: {rate: 100 Mb/s}}
  trunk: {device: net_null0, vlans: "20-21,10", queue: {limit: 1M, ecn: {kmin: 0, kmax: 9k, pmax: 1%}}}
  up: {interface: eth1, address: 10.1.0.0/31, mac: 02-00-00-00-00-AB, mtu: 9000}
  shared: {memif: {socket: m.sock, id: 7}}
  kernel: {socket: localhost}
  any: {socket: "127.0.0.1:0"}
bridge: {ageing: 1min, max_macs: 100, addresses: [{address: 10.0.0.1/24, vlan: 10}]}
routes:
  - {to: default, via: [10.1.0.1, 10.0.0.9]}
management: {socket: off, listen: "127.0.0.1:9480", telemetry: off}
faults: {loss: 2%, duplicate: 0.01, reorder: 5%, seed: 42}
)";

TEST_F(SwitchFile, ReadsEveryKey) {
  const SwitchConfig config = load(kEverything);
  EXPECT_EQ(config.name, "tor-1");
  EXPECT_EQ(config.cores, 3);
  EXPECT_THAT(config.cpus, ElementsAre(2, 4, 5));
  EXPECT_EQ(config.hugepages, Hugepages::kOff);
  const jobs::Policy& policy = config.aggregation;
  EXPECT_EQ(policy.memory_bytes, 16 << 20);
  EXPECT_EQ(policy.job_memory_bytes, 16 << 20);
  EXPECT_EQ(policy.max_jobs, 5);
  EXPECT_EQ(policy.max_chunk_bytes, 4096);
  EXPECT_EQ(policy.max_window, 64);
  EXPECT_EQ(policy.lease, 1500ms);
  EXPECT_THAT(policy.tenants, ElementsAre(testing::FieldsAre("guests", "", 2'000'000, 1)));

  const std::vector<Port>& ports = config.ports;
  ASSERT_EQ(ports.size(), 7);
  EXPECT_EQ(ports[0].mode, PortMode::kEndpoint);
  EXPECT_EQ(ports[0].gateway, wire::parse_ipv4("10.9.0.1"));
  EXPECT_EQ(ports[0].mtu, 1500);
  EXPECT_EQ(ports[1].mode, PortMode::kBridge);
  EXPECT_EQ(ports[1].vlan, 10);
  EXPECT_EQ(ports[1].queue, (Queue{100'000'000, 480'000, {30'000, 120'000, 0.2}}));
  EXPECT_EQ(ports[2].vlan, 0);
  EXPECT_THAT(ports[2].vlans, ElementsAre(10, 20, 21));
  EXPECT_EQ(ports[2].queue, (Queue{0, 1 << 20, {0, 9216, 0.01}}));
  EXPECT_EQ(ports[3].mode, PortMode::kRouted);
  EXPECT_EQ(ports[3].mac, wire::parse_mac("02:00:00:00:00:ab"));
  EXPECT_EQ(ports[4].device, folder + "/m.sock");
  EXPECT_EQ(ports[4].memif_id, 7);
  EXPECT_EQ(ports[4].mtu, 9000);
  EXPECT_EQ(ports[5].socket_port, 5000);
  EXPECT_EQ(ports[6].socket_port, 0);

  EXPECT_EQ(config.bridge.ageing, 60s);
  EXPECT_EQ(config.bridge.max_macs, 100);
  EXPECT_THAT(config.bridge.addresses,
              ElementsAre(BridgeAddress{10, *wire::parse_prefix("10.0.0.1/24")}));
  EXPECT_THAT(config.routes, ElementsAre(Route{{{}, 0}, {{0x0a010001}, {0x0a000009}}}));
  EXPECT_THAT(config.management,
              testing::FieldsAre(std::nullopt, wire::Endpoint{{0x7f000001}, 9480}, "", false));
  EXPECT_THAT(config.faults, testing::FieldsAre(0.02, 0.01, 0.05, 42));
}

TEST_F(SwitchFile, WhatIsPrintedLoadsAgain) {
  const SwitchConfig config = load(kEverything);
  for (const SwitchConfig& again :
       {load(to_yaml(config)), load(to_json(config)), resolve(config)}) {
    EXPECT_EQ(again.ports, config.ports);
    EXPECT_EQ(again.routes, config.routes);
    EXPECT_EQ(again.cpus, config.cpus);
    EXPECT_EQ(again.bridge.addresses, config.bridge.addresses);
    EXPECT_THAT(again.faults, testing::FieldsAre(0.02, 0.01, 0.05, 42));
    EXPECT_EQ(to_yaml(again), to_yaml(config));
  }
}

TEST_F(SwitchFile, TokensAreReadButNeverPrinted) {
  save("\xef\xbb\xbf s3cret\r\n", "token");
  const SwitchConfig config = load(
      "version: 1\nports: {a: {socket: 0.0.0.0}}\ntenants: {t: {token: 007s3cret}}\n"
      "management: {listen: 0.0.0.0:80, token_file: token}");
  EXPECT_EQ(config.management.token, "s3cret");
  EXPECT_EQ(config.aggregation.tenants.at(0).token, "007s3cret");
  EXPECT_THAT(to_yaml(config) + to_json(config), testing::Not(HasSubstr("s3cret")));
  EXPECT_THAT(error(to_yaml(config)), HasSubstr("placeholder"));
}

TEST_F(SwitchFile, PortsThatCannotWorkAreRefusedAtTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{}", "needs one of the keys"},
      {"{interface: eth1, socket: 0.0.0.0}", "already has 'interface'"},
      {"{device: eth1}", "a kernel interface goes under 'interface'"},
      {"{interface: 'eth1,x=1'}", "not the name of a network interface"},
      {"{device: 'net_bonding0,mode=1,member=3b:00.1, member=3b:00.2'}", "no space after"},
      {"{device: 'net_bonding0,mode=1,member=3b:00.1,Member=3b:00.2'}", "did you mean 'member'"},
      {"{device: 'net_bonding0,mode=1,member=3b:00.1,3b:00.2'}", "has no argument '3b:00.2'"},
      {"{device: 'net_bonding0,mode=802.3ad,member=3b:00.1'}", "or 4 for LACP"},
      {"{device: 'net_bonding0,mode=04,member=3b:00.1'}", "a digit from 0 to 6"},
      {"{device: 'net_bonding0,member=3b:00.1'}", "needs a mode and members"},
      {"{device: 'net_bonding0,mode=1,member=net_bonding1'}", "cannot be a member"},
      {"{device: '3b:00.1'}", "needs an 'address'"},
      {"{device: '3B:00.0', mode: bridge}", "port 'a' already has device 0000:3b:00.0"},
      {"{interface: eth1, address: 10.1.0.1}", "with a prefix length"},
      {"{interface: eth1, address: 10.1.0.0/24}", "is a network"},
      {"{interface: eth1, address: 10.0.0.1/24}", "10.0.0.1 is used twice"},
      {"{interface: eth1, address: 10.0.1.1/16}", "overlaps"},
      {"{interface: eth1, address: 10.1.0.1/24, mode: bridge}", "a bridge port has no address"},
      {"{interface: eth1, address: 10.1.0.1/24, vlan: 2}", "only bridge ports have VLANs"},
      {"{interface: eth1, address: 10.1.0.1/24, gateway: 10.1.0.2}", "only an endpoint"},
      {"{device: '3b:00.1', address: 10.1.0.1/24, gateway: 10.2.0.1}", "on the network"},
      {"{interface: eth1, mode: brigde}", "did you mean 'bridge'"},
      {"{interface: eth1, vlans: [4095]}", "from 1 to 4094"},
      {"{interface: eth1, vlans: [2-4, 3]}", "3 is listed twice"},
      {"{interface: eth1, mac: '01:00:00:00:00:01'}", "unicast"},
      {"{interface: eth1, mtu: 9217}", "from 576 to 9216"},
      {"{interface: eth1, queue: {limit: 100}}", "ports.b.queue.limit: must be from 3kB"},
      {"{interface: eth1, queue: {ecn: {kmin: 2M, kmax: 1M}}}", "is above kmax"},
      {"{interface: eth1, queue: {ecn: {kmin: 2M}}}", "lacks the key 'kmax'"},
      {"{socket: 127.0.0.1, mode: bridge}", "can only be an endpoint"},
      {fmt::format("{{memif: {{socket: /{}}}}}", std::string(107, 's')), "1 to 107 bytes"},
  };
  for (const auto& [port, message] : cases) {
    const std::string refused =
        error(fmt::format("version: 1\nports:\n  a: {{device: '0000:3b:00.0', mode: routed, "
                          "address: 10.0.0.1/24}}\n  b: {}",
                          port));
    EXPECT_THAT(refused, testing::AllOf(HasSubstr("s.yaml:4: ports.b"), HasSubstr(message)));
  }
}

TEST_F(SwitchFile, SettingsThatCannotWorkAreRefusedAtTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"name: ../x", "is not a name"},
      {"cores: 0", "a list such as [0] names CPUs"},
      {"cores: 65", "1 to 64 cores"},
      {"udp_port: 65535\ncores: 2", "from 1 to 65534"},
      {"aggregation: {memory: 64}", "from 1MiB"},
      {"aggregation: {window: 100}", "power of two, such as 64"},
      {"aggregation: {max_chunk: 1001}", "multiple of 8"},
      {"aggregation: {lease: 0}", "from 100ms"},
      {"tenants: {a: {token: x}, b: {token: x}}", "same token as 'a'"},
      {"tenants: {a: {token: ''}}", "has no value"},
      {"tenants: {a: {token_file: /dev/null}}", "is empty"},
      {"tenants: {a: {token_file: lost}}", "No such file"},
      {"management: {listen: '0.0.0.0:9480'}", "needs a 'token'"},
      {"management: {listen: 127.0.0.1}", "needs a port"},
      {"bridge: {addresses: 10.2.0.1/24}", "no bridge port is in VLAN 1"},
      {"routes: [{to: 10.2.0.1/24, via: 10.0.0.2}]", "did you mean '10.2.0.0/24'"},
      {"routes: [{to: 10.0.0.0/24, via: 10.0.0.2}]", "is attached"},
      {"routes: [{to: default, via: 10.5.0.1}]", "not on the network"},
      {"routes: [{to: default, via: 10.0.0.1}]", "own address"},
      {"routes: [{to: default, via: []}]", "1 to 64 next hops"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(error("version: 1\nports: {a: {interface: eth0, address: 10.0.0.1/24}}\n" + line),
                testing::AllOf(HasSubstr("s.yaml:3: "), HasSubstr(message)));
  }
  EXPECT_THAT(error("version: 1"), HasSubstr("the switch has no ports"));
}

TEST_F(SwitchFile, AFaultInAListIsFoundAtItsOwnLine) {
  EXPECT_THAT(error("version: 1\nports:\n- {name: '1', interface: eth0}\n- name: '0'\n"
                    "  interface: eth1\n  gateway: 10.0.0.1\n- {name: c, interface: eth2}"),
              HasSubstr(":6: ports.0.gateway: "));
}

TEST(Resolve, WorksOnAConfigBuiltInCode) {
  SwitchConfig config{.name = "made", .ports = {{.name = "p", .kind = PortKind::kSocket}}};
  EXPECT_THAT(*resolve(config).management.socket, testing::EndsWith("/made.sock"));
  config.faults.loss = 1.5;
  EXPECT_EQ(refusal([&] { resolve(config); }), "faults.loss: must be from 0% to 100%, not 1.5");
}

TEST(Examples, EverySwitchFileLoads) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(WEIR_CONF "/switches")) {
    if (file.path().extension() != ".yaml") continue;
    EXPECT_EQ(refusal([&] { load_switch_config(file.path()); }), "(accepted)");
    ++count;
  }
  EXPECT_GE(count, 5);
}

}  // namespace
}  // namespace weir::config
