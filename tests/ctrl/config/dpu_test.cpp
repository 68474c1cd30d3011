#include <gmock/gmock.h>

#include "ctrl/config/fabric.hpp"
#include "tests/ctrl/config/support.hpp"

namespace weir::config {
namespace {

using testing::HasSubstr;
using DpuFile = WithFiles;

std::string file(const std::string& dpu, const std::string& more_ports = "") {
  return "version: 1\nbridge: {addresses: {address: 10.0.0.9/24, vlan: 7}}\ndpu: {" + dpu +
         "}\nports: {p0: {device: '03:00.0'}, pf: {interface: pf0hpf}, " + more_ports + "}";
}

TEST_F(DpuFile, MakesABridgeWithAnAddressOfItsOwn) {
  const SwitchConfig config = load(file("uplink: P0, hosts: pf", "local: {socket: 127.0.0.1}"));
  EXPECT_EQ(config.dpu->uplink, "p0");
  EXPECT_EQ(config.dpu->offload, Dpu::Offload::kAuto);
  EXPECT_EQ(config.ports[0].mode, PortMode::kBridge);
  EXPECT_EQ(wire::to_string(*config.ports[0].mac), "02:44:0a:00:00:09");
  EXPECT_EQ(config.ports[2].mode, PortMode::kEndpoint);
}

TEST_F(DpuFile, TheBlueFieldFilesLoadAgainAsPrinted) {
  for (const std::string name : {"bluefield2", "bluefield3"}) {
    const SwitchConfig config = load_switch_config(WEIR_CONF "/switches/" + name + ".yaml");
    const SwitchConfig again = load(to_yaml(config));
    EXPECT_EQ(to_yaml(again), to_yaml(config));
    EXPECT_EQ(again.dpu->hosts.back().macs.size(), name == "bluefield3" ? 1 : 0);
  }
}

TEST_F(DpuFile, NamesEachFault) {
  const std::string sound = "uplink: p0, hosts: [pf]";
  const std::string with_vf = "uplink: p0, hosts: [pf, vf]";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {file("hosts: [pf]"), "uplink"},
      {file("uplink: p0, hosts: []"), "at least one port"},
      {file("uplink: p1, hosts: [pf]"), ":3: dpu.uplink: there is no port 'p1'"},
      {file("uplink: p0, hosts: [pf, P0]"), "dpu.hosts.1: port 'p0' is named twice"},
      {file(sound + ", offload: maybe"), "auto"},
      {file(sound, "vf: {interface: vf}"), "ports.vf: list it under 'dpu: hosts'"},
      {file(with_vf, "vf: {socket: 127.0.0.1}"), "must be a 'device' or an 'interface'"},
      {file(with_vf, "vf: {interface: vf, mode: routed}"), "ports.vf.mode: a DPU bridges"},
      {file(with_vf, "vf: {interface: vf, vlan: 5}"), "passes every VLAN"},
      {file("uplink: p0, hosts: {port: pf, macs: '01:00:00:00:00:01'}"), "not a unicast"},
      {file("uplink: p0, hosts: {port: pf, macs: [02-00-00-00-00-01, 02-00-00-00-00-01]}"),
       "twice"},
      {"version: 1\nports: {a: {interface: a}, b: {interface: b}}\ndpu: {uplink: a, hosts: b}",
       "needs an address"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(error(text), HasSubstr(cause)) << text;
}

Fabric fabric_with(const std::string& dpu, const std::string& links) {
  return parse_fabric("f", "version: 1\nnodes: {h: {role: host}, s: {role: switch}, d: {role: dpu" +
                               dpu + "}}\nlinks: [" + links +
                               "]\njobs: {j: {workers: h, ranks_per_host: 2}}");
}

TEST(DpuNode, HasAHostAndOneUplink) {
  EXPECT_THAT(refusal([] { fabric_with("", "{ends: [d, s]}"); }),
              HasSubstr("nodes.d: a DPU has links to its host and one uplink, not 0 and 1"));
  EXPECT_THAT(refusal([] { fabric_with("", "{ends: [h, d]}, {ends: [d, s]}, {ends: [d, s]}"); }),
              HasSubstr("not 1 and 2"));
}

TEST(DpuNode, SparesItsHostTheSummingIfItHasMemory) {
  const std::string links = "{ends: [h, d]}, {ends: [d, s]}";
  EXPECT_FALSE(fabric_with(", memory: 1MiB", links).nodes[0].aggregates());
  EXPECT_TRUE(fabric_with("", links).nodes[0].aggregates());
  EXPECT_TRUE(fabric_with(", memory: 1MiB", links + ", {ends: [h, s]}").nodes[0].aggregates());
}

}  // namespace
}  // namespace weir::config
