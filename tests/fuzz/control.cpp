// The messages with which ranks join, stay and leave; and what a controller and a switch exchange.
#include "ctrl/api/tree_json.hpp"
#include "ctrl/controller/recovery.hpp"
#include "dataplane/wire/roce/connect.hpp"
#include "tests/fuzz/testbed.hpp"

namespace weir::fuzz {
namespace {

using enum Testbed::Step;

// The others are scripts.
enum Part : uint8_t { kRecord = 6, kTreeBody, kParts };
constexpr uint32_t kWidestTried = 1024;  // A wider window only takes longer.

bool try_script(Input& script) {
  const uint8_t options = script.byte();
  Testbed testbed(options, true);
  if (options >= 0x80) testbed.form_job();
  testbed.play(script);
  return testbed.finish();
}

bool try_record(const std::string& record) {
  static const controller::FabricState state = Testbed(0, true).state();
  const auto ignore = [](std::string_view) {};
  bool is_read = false;
  for (const controller::Deployment& found : read_records({record}, state, ignore)) {
    if (found.trees.empty()) continue;
    is_read = true;
    found.damage(state);
    for (size_t rank = 0; rank < found.job->nonces.size(); ++rank) {
      require(wire::from_pages(wire::to_pages(found.plan_for(rank), wire::kVersion)).has_value(),
              "a rank cannot read a recovered plan");
    }
    const std::string written = write_record(found, 0, state.fabric());
    require(
        write_record(read_records({written}, state, ignore).at(0), 0, state.fabric()) == written,
        "a recovery record does not read as it was written");
  }
  return is_read;
}

template <typename Parse>
auto parse_twice(const std::string& body, Parse parse) -> std::optional<decltype(parse(body))> {
  std::optional<decltype(parse(body))> parsed;
  try {
    parsed = parse(body);
  } catch (const std::invalid_argument&) {
    return parsed;
  }
  const std::string written = api::to_body(*parsed);
  require(api::to_body(parse(written)) == written, "a body does not read as it was written");
  return parsed;
}

void try_installing(const jobs::Installation& tree) {
  Testbed testbed(Testbed::kPlanned, true);
  try {
    testbed.switch_at(0).registry().install(tree, testbed.now());
  } catch (const std::invalid_argument&) {
    return;
  } catch (const std::runtime_error&) {
    return;
  }
  for (const jobs::Installation::Child& child : tree.children) {
    // An awaited child's address is all zeros, so this sender needs no challenge.
    const wire::Heartbeat attachment{.nonce = child.nonce};
    testbed.switch_at(0).receive(
        {.to = {.port = wire::kDefaultUdpPort}, .bytes = Seed().rest(wire::bytes_of(attachment))});
  }
  testbed.switch_at(0).registry().jobs(testbed.now());
}

bool try_tree_body(const std::string& body) {
  const auto tree = parse_twice(body, api::parse_installation);
  if (tree && tree->params.window <= kWidestTried) try_installing(*tree);
  return tree || parse_twice(body, api::parse_aggregator) || parse_twice(body, api::parse_trees) ||
         parse_twice(body, api::parse_pins) || parse_twice(body, api::parse_installed);
}

bool run(wire::Bytes bytes) {
  Input input(bytes);
  const uint32_t part = input.below(kParts);
  if (part == kRecord) return try_record(as_string(input.rest()));
  return part == kTreeBody ? try_tree_body(as_string(input.rest())) : try_script(input);
}

std::vector<Buffer> text_seeds() {
  Testbed testbed(Testbed::kPlanned, true);
  testbed.form_job();
  const controller::Deployment& deployment = testbed.deployment();
  const TreeView tree{.key = 1, .job = "job"};
  std::vector<std::string> bodies = {
      api::to_body(
          AggregatorView{.ports = {{"p0", wire::Ipv4{1}}}, .trees = {tree}, .pinned = {1}}),
      api::to_body(std::vector{Pin{.tag = 1}}), api::to_body(std::vector{tree})};
  for (const auto& each : deployment.trees[0].aggregators) {
    bodies.push_back(api::to_body(each.installation));
  }
  std::vector<Buffer> made = {
      Seed().bytes(kRecord).rest(as_bytes(write_record(deployment, 0, testbed.state().fabric())))};
  for (const std::string& body : bodies)
    made.push_back(Seed().bytes(kTreeBody).rest(as_bytes(body)));
  return made;
}

std::vector<Buffer> seeds() {
  constexpr uint8_t kFormed = 0x80;
  constexpr uint8_t kAdd = 1;
  constexpr int kRanksAggregator = 4;
  std::vector<Buffer> made = text_seeds();
  for (const int options :
       {0, Testbed::kTwoTrees | Testbed::kToken, int{Testbed::kPlanned},
        Testbed::kPlanned | Testbed::kTwoTrees | Testbed::kToken, int{Testbed::kRankTrees},
        Testbed::kRankTrees | Testbed::kNoSwitch, Testbed::kPlanned | Testbed::kRankTrees}) {
    for (const int formed : {0, int{kFormed}}) {
      Seed seed =
          Seed().bytes(0, options | formed, kWait, 10, kDeliver, 4, kChange, 0, 1, kAdd, 6, 0);
      seed.bytes(kSettle, 0, kWait, 4, kDeliver, 9, kReplay, 2, 1, kAdd, 20, 0);
      Testbed::add_call(seed, wire::Collective::kAllreduce, 4);
      made.push_back(seed.bytes(kEvent, Testbed::kReplan, kWait, 11, kSettle, 0));
    }
  }
  const auto add_stranger = [&](const auto& message) {
    for (const int whom : {0, 2, kRanksAggregator}) {
      const int options = kFormed | (whom == kRanksAggregator ? Testbed::kRankTrees : 0);
      Seed seed = Seed().bytes(0, options, kStranger, whom).piece(wire::bytes_of(message));
      Testbed::add_call(seed, wire::Collective::kBarrier, 0);
      made.push_back(seed);
    }
  };
  add_stranger(wire::Join{.world = 1, .nonce = 1, .chunk_bytes = wire::kMinChunkBytes});
  add_stranger(wire::Heartbeat{.nonce = 1});
  add_stranger(wire::abort_for(1, {wire::Cause::kAborted, "oops"}));
  add_stranger(wire::Echo{.nonce = 1});
  add_stranger(wire::Refusal{.secret = 1});
  add_stranger(wire::Connect{.nonce = 1});
  return made;
}

}  // namespace

const Target kControl{"control", run, seeds};

}  // namespace weir::fuzz
