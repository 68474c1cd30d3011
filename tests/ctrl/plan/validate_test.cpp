#include "ctrl/plan/validate.hpp"

#include "tests/ctrl/plan/support.hpp"

namespace weir::plan {
namespace {

enum Node : NodeId { kLeaf, kSpine, kPlain, kH0, kH1, kH2 };

TEST(Validate, NamesEachBrokenRule) {
  FabricText text;
  text.node("leaf", "switch, memory: 10MB, aggregate_rate: 80Gbit")
      .node("spine", "switch, memory: 1MB");
  text.node("plain", "switch").hosts("leaf", 0, 3).link("leaf", "spine").link("leaf", "plain");
  const Fabric fabric = text.with_jobs("j: {workers: [h0, h1], root: [h2, spine], parts: [2MB]}");
  const Tree good{.root = kH2,
                  .flows = {{{kH0, kLeaf}, {0}}, {{kH1, kLeaf}, {1}}, {{kLeaf, kH2}, {2}}},
                  .parts = {0},
                  .rate_bps = 80 * kGbit};
  EXPECT_NO_THROW(validate(fabric, {}, {.jobs = {{{good}}}}));

  const auto expect = [&](const char* fault, void (*spoil)(Tree&)) {
    Tree tree = good;
    spoil(tree);
    EXPECT_THAT([&] { validate(fabric, {.min_rate_bps = kGbit}, {.jobs = {{{tree}}}}); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(fault)));
  };
  expect("aggregate_rate of 'leaf'", [](Tree& tree) { tree.rate_bps = 81 * kGbit; });
  expect("link between 'h0' and 'leaf'", [](Tree& tree) { tree.rate_bps = 101 * kGbit; });
  expect("below the floor", [](Tree& tree) { tree.rate_bps = 0; });
  expect("exactly one tree", [](Tree& tree) { tree.parts.clear(); });
  expect("'h0' is left out", [](Tree& tree) { tree.flows.erase(tree.flows.begin()); });
  expect("'h0' sends twice", [](Tree& tree) { tree.flows[1] = tree.flows[0]; });
  expect("no working link", [](Tree& tree) { tree.flows[0].links = {1}; });
  expect("'leaf' is a second root", [](Tree& tree) { tree.flows.pop_back(); });
  expect("'h2' is a host, yet forwards", [](Tree& tree) {
    tree.flows[2] = {{kLeaf, kH2, kLeaf, kSpine}, {2, 2, 3}};
  });
  expect("'leaf' sends before a child", [](Tree& tree) {
    tree.flows[2] = {{kLeaf, kSpine}, {3}};
    tree.flows.push_back({{kSpine, kLeaf}, {3}});
  });
  expect("memory of 'spine'", [](Tree& tree) {
    tree.flows[2] = {{kLeaf, kSpine}, {3}};
    tree.root = kSpine;
  });
  expect("'plain' has no memory", [](Tree& tree) {
    tree.flows[2] = {{kLeaf, kPlain}, {4}};
    tree.flows.push_back({{kPlain, kLeaf, kH2}, {4, 2}});
  });
  expect("not one of its roots", [](Tree& tree) {
    tree.flows.pop_back();
    tree.root = kLeaf;
  });
}

}  // namespace
}  // namespace weir::plan
