#include "ctrl/config/fabric.hpp"

#include <gmock/gmock.h>

#include "dataplane/base/text.hpp"
#include "tests/ctrl/config/support.hpp"

namespace weir::config {
namespace {

using namespace std::chrono_literals;
using testing::_;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kNodes = R"(version: 1
nodes:
  leaf0: {role: switch, memory: 64MiB, aggregate_rate: 200Gbit}
  h0: {role: host, gpus: 8, cpus: 96}
  h1: {role: HOST}
  plain: {role: switch}
)";

TEST(FabricFile, ReadsEveryKey) {
  const Fabric fabric = parse_fabric("f", fmt::format("{}{}", kNodes, R"(links:
  - {ends: [h0, leaf0], rate: 100G}
  - {ends: [H1, Leaf0], mtu: 9000, delay: 10ms, jitter: 500 us}
jobs:
  resnet: {workers: [h0, h0], root: h1, parts: [15MB, 1KiB]}
  bert: {workers: h1, root: [leaf0, h1]}
)"));
  EXPECT_THAT(fabric.nodes[0],
              testing::FieldsAre("leaf0", Fabric::Role::kSwitch, 64 << 20, 200'000'000'000, 0, 0,
                                 true, ElementsAre(0, 1), false, _, ""));
  EXPECT_THAT(fabric.nodes[1], testing::FieldsAre("h0", Fabric::Role::kHost, 0, 0, 8, 96, false,
                                                  ElementsAre(0), false, _, ""));
  EXPECT_TRUE(fabric.nodes[2].aggregates());
  EXPECT_FALSE(fabric.nodes[3].aggregates());
  EXPECT_THAT(fabric.links[0],
              testing::FieldsAre(ElementsAre(1, 0), 100'000'000'000, 1500, _, _, 0ms, 0ms));
  EXPECT_THAT(fabric.links[1], testing::FieldsAre(ElementsAre(2, 0), 0, 9000, _, _, 10ms, 500us));
  EXPECT_THAT(fabric.job("ResNet"),
              testing::FieldsAre("resnet", ElementsAre(1, 1), ElementsAre(2),
                                 ElementsAre(15'000'000, 1024), 1, false, false));
  EXPECT_THAT(fabric.job("bert").roots, ElementsAre(0, 2));
  EXPECT_THAT(refusal([&] { fabric.job("brt"); }), HasSubstr("did you mean 'bert'"));
}

TEST(FabricFile, ReadsWhatAControllerNeeds) {
  const Fabric fabric = parse_fabric("/etc/f", fmt::format("{}{}", kNodes, R"(
  h2: {role: host, address: 10.0.0.2, management: h2.sock}
  leaf1: {role: switch, management: "10.9.0.1:9480"}
links:
  - {ends: [h2, leaf1], addresses: ["-", 10.0.0.1], ports: ["-", p3]}
jobs:
  j: {workers: [h0, h2], ranks_per_host: 2, memory: shared}
controller: {listen: 10.9.0.9, tenants: {a: {token: s}}, management: {token: t}}
)"));
  EXPECT_EQ(fabric.nodes[4].management, "/etc/h2.sock");
  EXPECT_EQ(fabric.nodes[5].management, "http://10.9.0.1:9480");
  EXPECT_EQ(fabric.address_on(4, 0), wire::parse_ipv4("10.0.0.2"));
  EXPECT_EQ(fabric.address_on(5, 0), wire::parse_ipv4("10.0.0.1"));
  EXPECT_THAT(fabric.links[0].ports, ElementsAre("", "p3"));
  EXPECT_THAT(fabric.jobs[0].workers, ElementsAre(1, 1, 4, 4));
  EXPECT_TRUE(fabric.jobs[0].shares_memory && fabric.nodes[1].aggregates());
  EXPECT_EQ(to_string(fabric.controller.listen), "10.9.0.9:4800");
  EXPECT_EQ(fabric.controller.tenants.at(0).token + fabric.controller.management.token, "st");
}

TEST(FabricFile, MistakesNameTheLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"  H0: {role: host}", "duplicate name 'H0', first used on line 4"},
      {"  h 2: {role: host}", "is not a name"},
      {"  h2: {}", "lacks the key 'role'"},
      {"  h2: {role: swich}", "did you mean 'switch'"},
      {"  h2: {role: bridge, memory: 1M}", "a bridge cannot aggregate"},
      {"links: [{ends: [h0, laef0]}]", "no node 'laef0'; did you mean 'leaf0'"},
      {"links: [{ends: [h0]}]", "a link has 2 ends"},
      {"links: [{ends: [h0, H0]}]", "to itself"},
      {"links: [{ends: [h0, h1], rate: 0}]", "must be more than 0"},
      {"links: [{ends: [h0, h1], delay: 10}]", "a bare number is seconds"},
      {"links: [{ends: [h0, h1], delay: -1ms}]", "delay: '-1ms'"},
      {"links: [{ends: [h0, h1], delay: 5Mbit}]", "unit"},
      {"links: [{ends: [h0, h1], jitter: 2ms}]", "needs a 'delay' of at least 2ms"},
      {"links: [{ends: [h0, h1], delay: 1ms, jitter: 2ms}]", "jitter: a frame takes 'delay'"},
      {"links: [{ends: [h0, h1], addresses: 10.0.0.1}]", "one for each end"},
      {"controller: {management: {listen: 'localhost:9480'}}", "needs a 'token'"},
      {"jobs: {j: {workers: []}}", "at least one worker"},
      {"jobs: {j: {workers: [leaf0]}}", "is a switch, not a host"},
      {"jobs: {j: {workers: [h0], root: plain}}", "only forwards"},
      {"jobs: {j: {workers: [h0], root: [h1, h1]}}", "listed twice"},
      {"jobs: {j: {workers: [h0], parts: [0]}}", "must be more than 0"},
  };
  for (const auto& [line, message] : cases) {
    const std::string text = kNodes + line;
    EXPECT_THAT(refusal([&] { parse_fabric("f", text); }),
                testing::AllOf(testing::StartsWith("f:7: "), HasSubstr(message)));
  }
}

TEST(FabricFile, HoldsTenThousandHostsOnTwoRails) {
  constexpr int kHosts = 10'000;
  std::string nodes;
  std::string links;
  std::string workers;
  for (int i = 0; i < kHosts; ++i) {
    nodes += fmt::format("  server{}: {{role: host, gpus: 8}}\n", i);
    workers += fmt::format("server{},", i);
    for (const char* rail : {"a", "b"}) {
      if (i % 50 == 0) nodes += fmt::format("  {}{}: {{role: switch}}\n", rail, i / 50);
      links += fmt::format("  - {{ends: [server{}, {}{}], rate: 100Gbit}}\n", i, rail, i / 50);
    }
  }
  const Fabric fabric = parse_fabric(
      "f", fmt::format("version: 1\nnodes:\n{}links:\n{}jobs: {{j: {{workers: [{}]}}}}", nodes,
                       links, workers));
  EXPECT_EQ(fabric.links.size(), 2 * kHosts);
  EXPECT_EQ(fabric.nodes[fabric.node_id("b199")].links.size(), 50);
  EXPECT_EQ(fabric.nodes[fabric.job("j").workers.back()].name, "server9999");
}

TEST(FabricFile, RanksMayBeCountedByHost) {
  const std::string start = "version: 1\nnodes: {a: {role: host}, b: {role: host}}\njobs: ";
  const Fabric fabric = parse_fabric("f", start + "{j: {workers: [b, a], ranks_per_host: [2, 1]}}");
  EXPECT_EQ(fabric.jobs[0].workers, (std::vector<Fabric::NodeId>{1, 1, 0}));
  EXPECT_FALSE(fabric.nodes[0].sums_own_ranks);
  EXPECT_TRUE(fabric.nodes[1].sums_own_ranks);
  EXPECT_THROW(parse_fabric("f", start + "{j: {workers: [b, a], ranks_per_host: [2]}}"), Error);
}

}  // namespace
}  // namespace weir::config
