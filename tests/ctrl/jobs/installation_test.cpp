// Trees that a controller installs.
#include <functional>
#include <stdexcept>

#include "tests/ctrl/jobs/registry_fixture.hpp"

namespace weir::jobs {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;
using wire::Status;

class Installations : public RegistryFixture {
 protected:
  // A root above rank 2, and above an aggregator with ranks 0 and 1.
  const Peers children = peers("planned", 2);
  const Installation root{
      .job = "planned",
      .params = {.key = 9, .chunk_bytes = wire::kMinChunkBytes, .window = 4},
      .ranks = {2, 0, 1},
      .children = {{children[0].join.nonce, {0, 1}}, {children[1].join.nonce, {1, 2}, true}}};
};

TEST_F(Installations, EachFaultIsNamedAndChangesNothing) {
  const std::vector<std::pair<std::string, std::function<void(Installation&)>>> faults = {
      {"no key", [](Installation& tree) { tree.params.key = 0; }},
      {"wire version 3, and the switch serves versions 1 to 2",
       [](Installation& tree) { tree.params.version = 3; }},
      {"lacks its features 0x80", [](Installation& tree) { tree.params.features |= 0x80; }},
      {"chunks of 264", [](Installation& tree) { tree.params.chunk_bytes = 264; }},
      {"window of 3", [](Installation& tree) { tree.params.window = 3; }},
      {"2 lanes", [](Installation& tree) { tree.params.lanes = 2; }},
      {"ranks are not", [](Installation& tree) { tree.ranks[1] = 1; }},
      {"ranks are not", [](Installation& tree) { tree.ranks.clear(); }},
      {"reserved memory", [](Installation& tree) { tree.memory = aggregate::Memory::kShared; }},
      {"an elastic tree needs",
       [](Installation& tree) {
         tree.is_elastic = true;
         tree.params.version = 1;
       }},
      {"no children", [](Installation& tree) { tree.children.clear(); }},
      {"not consecutive", [](Installation& tree) { tree.children[1].members.first = 2; }},
      {"not consecutive", [](Installation& tree) { tree.children[1].is_aggregator = false; }},
      {"end at 1, of 3", [](Installation& tree) { tree.children.pop_back(); }},
      {"nonce of its own", [](Installation& tree) { tree.children[1].nonce = 0; }},
      {"parent has no nonce", [](Installation& tree) { tree.parent = Installation::Parent{}; }}};
  for (const auto& [words, spoil] : faults) {
    Installation tree = root;
    spoil(tree);
    EXPECT_THAT([&] { registry->install(tree, now); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(words)));
  }
  EXPECT_THAT(registry->jobs(now), IsEmpty());
  registry->install(root, now);
  EXPECT_THROW(registry->install(root, now), std::invalid_argument);
}

TEST_F(Installations, OneThatDoesNotFitIsRefused) {
  start({.memory_bytes = uint64_t{7} * wire::slot_bytes(wire::kMinChunkBytes)});
  EXPECT_THROW(registry->install(root, now), std::runtime_error);
  EXPECT_EQ(registry->totals().memory_reserved_bytes, 0U);
}

TEST_F(Installations, ATreeIsReadyOnceEveryChildHasAttached) {
  registry->install(root, now);
  beat(children[0]);
  EXPECT_EQ(answer<Status>(children[0])->is_ready, 0);
  beat(children[1]);
  EXPECT_EQ(answer<Status>(children[1])->is_ready, 1);
}

TEST_F(Installations, ChildrenAndParentAreAddressedInTheTreesVersion) {
  const Peer parent = peers("parent", 1)[0];
  Installation tree = root;
  tree.params.version = wire::kOldestVersion;
  tree.parent = {.endpoint = parent.path().remote, .nonce = parent.join.nonce};
  registry->install(tree, now);
  for (const Peer& child : children) beat(child);
  EXPECT_EQ(answer<Status>(children[0]).value().preamble.version, wire::kOldestVersion);
  EXPECT_EQ(answer<wire::Heartbeat>(parent).value().preamble.version, wire::kOldestVersion);
  abort(children[0]);
  EXPECT_EQ(answer<wire::Abort>(parent).value().preamble.version, wire::kOldestVersion);
}

TEST_F(Installations, AChildThatNeverAttachesIsNamedAndTheMemoryReturns) {
  registry->install(root, now);
  pass(6s);
  beat(children[0]);
  pass(6s);
  EXPECT_THAT(refusal(children[0]), HasSubstr("the aggregator above rank 0 has been silent"));
  EXPECT_EQ(answer<wire::Abort>(children[0])->is_of_tree, 1);
  EXPECT_EQ(registry->totals().memory_reserved_bytes, 0U);
}

TEST_F(Installations, APauseBeforeTheFirstTickDoesNotCount) {
  registry->install(root, now);
  now += 1min;
  pass(1s);
  EXPECT_EQ(registry->totals().jobs_running, 1U);
}

TEST_F(Installations, RanksThatHaveMovedToAnotherPlanAreStillWaitedFor) {
  registry->install(root, now);
  beat(children[0]);
  beat(children[1], {.leaving = wire::Heartbeat::kLeavesTree, .progress = {1, 1, 5, 4}});
  beat(children[0], {.wants_fresh_status = 1, .progress = {2, 2, 5, 5}});
  EXPECT_EQ(answer<Status>(children[0])->progress.calls_finished, 4U);
}

}  // namespace
}  // namespace weir::jobs
