#include "tools/weir/lab/layout.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "dataplane/base/text.hpp"
#include "tools/weir/lab/job_settings.hpp"
#include "tools/weir/lab/switch_settings.hpp"

namespace weir::lab {
namespace {

using config::PortMode;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

Layout example(const std::string& name) {
  return Layout(config::load_fabric(fmt::format("{}{}.yaml", WEIR_CONF "/fabrics/", name)));
}

Layout parse(const std::string& text) {
  return Layout(config::parse_fabric("f", "version: 1\n" + text));
}

config::SwitchConfig settings(const Layout& layout, const std::string& node) {
  return switch_settings(layout, layout.fabric().node_id(node), "/s");
}

std::string owner(const Layout& layout, wire::Ipv4 address) {
  for (NodeId id = 0; id < layout.node_count(); ++id) {
    if (std::ranges::count(layout.addresses(id), address) != 0) return layout.node(id).name;
  }
  return "nobody";
}

std::vector<std::string> owners(const Layout& layout, const std::vector<wire::Ipv4>& addresses) {
  std::vector<std::string> names;
  for (const wire::Ipv4 address : addresses) names.push_back(owner(layout, address));
  return names;
}

std::vector<std::string> roots(const Layout& layout, const std::string& job) {
  return owners(layout, aggregators(layout, layout.fabric().job(job)));
}

TEST(Layout, EveryExampleHasValidSwitchesAndAnAggregatorForEachJob) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(WEIR_CONF "/fabrics")) {
    const Layout layout(config::load_fabric(file.path()));
    for (NodeId id = 0; id < layout.node_count(); ++id) {
      if (!layout.runs_switch(id)) continue;
      EXPECT_EQ(switch_settings(layout, id, "/s").ports.size(), layout.node(id).links.size());
    }
    for (const Fabric::Job& job : layout.fabric().jobs)
      EXPECT_FALSE(aggregators(layout, job).empty());
    ++count;
  }
  EXPECT_GE(count, 4);
}

TEST(Layout, ADpuIsOnItsHostsNetworkAndHasItsRoutes) {
  const Layout layout = parse(R"(
nodes: {h: {role: host}, d: {role: dpu}, leaf: {role: switch}, far: {role: switch}}
links: [{ends: [d, leaf]}, {ends: [h, d]}, {ends: [leaf, far]}])");
  const config::SwitchConfig dpu = settings(layout, "d");
  EXPECT_EQ(dpu.dpu->uplink, "eth0");
  EXPECT_EQ(dpu.dpu->hosts.at(0).port, "eth1");
  EXPECT_TRUE(dpu.bridge.addresses.at(0).address.contains(layout.addresses(0).at(0)));
  EXPECT_THAT(owners(layout, dpu.routes.at(0).via), ElementsAre("leaf"));
  EXPECT_EQ(settings(layout, "leaf").ports[0].mode, PortMode::kBridge);
}

TEST(Layout, ALeafBridgesItsHostsAndRoutesOverEverySpine) {
  const Layout layout = example("leaf-spine");
  const config::SwitchConfig leaf = settings(layout, "leaf0");
  EXPECT_EQ(leaf.ports[0].mode, PortMode::kBridge);
  EXPECT_EQ(leaf.ports[0].queue.rate_bps, 50'000'000);
  EXPECT_EQ(leaf.ports[2].mode, PortMode::kRouted);
  const wire::Ipv4 far_host = layout.addresses(layout.fabric().node_id("h3")).front();
  const auto route =
      std::ranges::find_if(leaf.routes, [&](auto& known) { return known.to.contains(far_host); });
  ASSERT_NE(route, leaf.routes.end());
  EXPECT_THAT(owners(layout, route->via), ElementsAre("spine0", "spine1"));
  EXPECT_EQ(settings(layout, "spine1").aggregation.memory_bytes, 0);
  EXPECT_EQ(settings(layout, "h3").ports[0].kind, config::PortKind::kSocket);
  EXPECT_GT(settings(layout, "h3").aggregation.memory_bytes, 0);
}

TEST(Layout, JobsGetTheirRootOrTheNearestSwitchOfEachRail) {
  const Layout layout = example("leaf-spine");
  EXPECT_THAT(roots(layout, "all"), ElementsAre("spine0"));
  EXPECT_THAT(roots(layout, "rack"), ElementsAre("leaf0"));
  EXPECT_THAT(roots(layout, "served"), ElementsAre("h3"));
  EXPECT_THAT(roots(example("dual-rail"), "all"), ElementsAre("rail0", "rail1"));
  EXPECT_THAT(roots(example("spare-server"), "all"), ElementsAre("spare", "spare"));
}

TEST(Layout, ASwitchBehindABridgeIsAnEndpoint) {
  EXPECT_THAT(settings(example("spare-server"), "spare").ports,
              testing::Each(testing::Field(&config::Port::mode, PortMode::kEndpoint)));
}

TEST(Layout, RanksOnOneHostAreNumberedAndJobsHaveTheirOwnPorts) {
  const Layout layout = parse(
      "nodes: {a: &h {role: host}, b: *h, c: *h}\nlinks: [{ends: [a, c]}, {ends: [a, b]}]\n"
      "jobs: {first: {workers: [a]}, second: {workers: [a, b, a]}, apart: {workers: [b, c]},\n"
      "       far: {workers: [b], root: c}}");
  const auto ranks = rank_environments(layout, layout.fabric().job("second"));
  EXPECT_THAT(ranks.at(2), testing::IsSupersetOf(
                               std::map<std::string, std::string>{{"WEIR_RANK", "2"},
                                                                  {"WORLD_SIZE", "3"},
                                                                  {"LOCAL_RANK", "1"},
                                                                  {"MASTER_ADDR", "198.18.1.1"},
                                                                  {"MASTER_PORT", "29501"},
                                                                  {"GLOO_SOCKET_IFNAME", "eth1"},
                                                                  {"WEIR_SWITCH", ""}}));
  EXPECT_THAT(ranks.at(1), Contains(Pair("GLOO_SOCKET_IFNAME", "eth0")));
  EXPECT_THAT([&] { roots(layout, "apart"); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("no network joins")));
  EXPECT_THAT([&] { roots(layout, "far"); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("can reach its root c")));
}

TEST(Layout, RefusesWhatCannotBeBuilt) {
  const auto star = [](int hosts) {
    std::string nodes = "nodes:\n  s: {role: switch}\n";
    std::string links = "links:\n";
    for (int i = 0; i < hosts; ++i) {
      nodes += fmt::format("  h{}: {{role: host}}\n", i);
      links += fmt::format("  - {{ends: [s, h{}]}}\n", i);
    }
    return nodes + links;
  };
  const auto refused = [](const std::string& text, const std::string& cause) {
    EXPECT_THAT([&] { parse(text); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr(cause)));
  };
  EXPECT_EQ(wire::to_string(parse(star(253)).addresses(253).front()), "198.18.0.254");
  refused(star(254), "limit of 254 addresses");
  refused(star(512), "limit of 512 nodes");
  refused("nodes: {a: &b {role: bridge}, b: *b}\nlinks: [{ends: [a, b]}, {ends: [b, a]}]", "loop");
  refused(
      "nodes: {b: {role: bridge}, s: {role: switch}, h: {role: host}}\n"
      "links: [{ends: [s, b]}, {ends: [s, b]}, {ends: [s, h]}]",
      "two links to one network");
}

}  // namespace
}  // namespace weir::lab
