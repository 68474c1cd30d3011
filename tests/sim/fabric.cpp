#include "tests/sim/fabric.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <utility>

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using aggregate::Memory;

constexpr uint32_t kSwitchesPerTree = 3;
constexpr uint16_t kLanes = 3;

Scenario::Options options_for(const Fabric::Wishes& wishes, Random random) {
  const uint32_t trees = wishes.trees != 0 ? wishes.trees : random.between(1, 3);
  if (!wishes.is_planned)
    return {.switches = trees, .is_calm = wishes.is_calm, .hosts_refuse = wishes.hosts_refuse};
  return {.adjust_switch = [](SwitchModel& model) { model.lanes = kLanes; },
          .switches = trees * kSwitchesPerTree,
          .is_calm = wishes.is_calm,
          .hosts_refuse = wishes.hosts_refuse};
}

}  // namespace

Fabric::Fabric(Random seeded, const Wishes& wishes)
    : Scenario(seeded, options_for(wishes, Random(seeded).fork().fork())),
      is_planned_(wishes.is_planned),
      rank_trees_(wishes.rank_trees),
      has_any_plans_(is_planned_ && wishes.has_any_plans),
      world_(static_cast<uint16_t>(random.between(wishes.least_world, wishes.most_world))),
      reproducible_(wishes.is_reproducible.value_or(random.chance(0.3) && !wishes.add_calls)),
      plans_in_ranks_(has_any_plans_ && has_rank_trees() && random.chance(0.7)),
      grouping_(random_grouping()) {
  // The hosts' aggregators have a shared pool that soon runs out.
  for (uint16_t rank = 0; is_planned_ && rank < world_; ++rank) {
    SwitchModel model{.policy = {.max_chunk_bytes = chunk_bytes, .lease = lease},
                      .lanes = kLanes,
                      .host_refuses = wishes.hosts_refuse};
    if (!reproducible_)
      model.policy.memory_bytes = random.below(8U) * wire::slot_bytes(chunk_bytes);
    cluster.add_switch(star.hosts[rank], model);
  }
  layout = random_layout();

  Workload workload(world_, reproducible_, random.fork());
  workload.follow(grouping_);
  const uint32_t calls = wishes.calls != 0 ? wishes.calls : random.pick({3U, 10U, 40U, 70U});
  if (wishes.add_calls) wishes.add_calls(*this, workload);
  for (uint32_t call = 0; call < calls && !wishes.add_calls; ++call) {
    workload.add_random(chunk_bytes, random.chance(3.0 / calls) ? 20'000 / chunk_bytes : 3);
  }
  if (wishes.large_call_bytes != 0) {
    workload.add({.count = wishes.large_call_bytes / sizeof(float)}, Placement::kInPlace);
  }
  prepare(std::move(workload));
}

void Fabric::prepare(Workload workload) {
  job = with_habits("job", std::move(workload));
  if (rank_trees_ != RankTrees::kOff) add_rank_trees();
  if (!is_planned_) return;
  controller = &cluster.add_controller(star.hub, chunk_bytes, layout);
  place_under(*controller, job);
}

void Fabric::add_rank_trees() {
  rank_trees_ == RankTrees::kAlone ? take_switch_as_rendezvous(job) : give_rank_trees(job);
  const bool is_for_failover = random.chance(0.2) && !plans_in_ranks_;
  for (RankModel& rank : job.ranks) {
    rank.settings.rank_trees->own.prefers_switches = is_for_failover && random.chance(0.5);
    // The search then moves the split within these short jobs.
    rank.settings.sync.least_timed = std::chrono::nanoseconds(1);
    rank.settings.sync.least_timed_chunks = 1;
    rank.aggregator = {.policy = {.max_window = random.pick({4U, 8U, 512U})},
                       .control_delay = random.pick<Duration>({1us, 50us}),
                       .memory_shortage = random.pick({0.0, 0.0, 0.05}),
                       .poll_time = random.pick<Duration>({0us, 0us, 40us})};
  }
}

Branch Fabric::random_grouping() {
  if (!is_planned_) return {.children = leaves(0, world_)};
  std::vector<uint16_t> members(world_);
  std::iota(members.begin(), members.end(), 0);
  for (size_t end = world_; end > 1; --end) std::swap(members[end - 1], members[random.below(end)]);
  return random_grouping(std::move(members), random.between(2, 3));
}

Branch Fabric::random_grouping(std::vector<uint16_t> members, uint32_t levels) {
  Branch branch;
  for (auto next = members.begin(); next != members.end();) {
    const auto most = static_cast<uint32_t>(levels == 1 ? 1 : members.end() - next);
    const auto end = next + random.between(1, most);
    const bool is_rank = end == next + 1 && (levels == 1 || random.chance(0.7));
    branch.children.push_back(is_rank ? Branch{*next} : random_grouping({next, end}, levels - 1));
    next = end;
  }
  return branch;
}

void Fabric::place(Branch& branch, size_t tree, const Switch* parent) {
  const bool is_on_a_host = parent != nullptr &&
                            std::ranges::all_of(branch.children, &Branch::is_rank) &&
                            random.chance(0.4);
  if (is_on_a_host) {
    branch.aggregator = &cluster.switches()[star.switches.size() + branch.children[0].rank];
    if (!reproducible_) branch.memory = Memory::kShared;
    return;
  }
  do {
    branch.aggregator =
        &cluster.switches()[tree * kSwitchesPerTree + random.below(kSwitchesPerTree)];
  } while (branch.aggregator == parent);
  if (parent != nullptr && !reproducible_) {
    branch.memory = random.pick({Memory::kReserved, Memory::kPart, Memory::kShared});
    branch.part_chunks = random.pick({0U, 2U, 64U});
  }
  for (Branch& child : branch.children) {
    if (!child.is_rank()) place(child, tree, branch.aggregator);
  }
}

void Fabric::move_into_ranks(Branch& branch, double odds) {
  for (Branch& child : branch.children) move_into_ranks(child, odds);
  const auto own = std::ranges::find_if(branch.children, &Branch::is_rank);
  if (own == branch.children.end() || !random.chance(odds)) return;
  branch = {.rank = own->rank, .children = std::move(branch.children), .is_in_rank = true};
}

Layout Fabric::random_layout() {
  Layout made;
  for (size_t tree = 0; tree < star.switches.size() / (is_planned_ ? kSwitchesPerTree : 1);
       ++tree) {
    Branch root = reproducible_ ? grouping_ : random_grouping();
    if (is_planned_) {
      place(root, tree, nullptr);
    } else {
      root.aggregator = &cluster.switches()[tree];
    }
    made.trees.push_back({.root = std::move(root),
                          .window = random.pick({2U, 4U, 16U, 64U}),
                          .lanes = random.pick<uint16_t>({1, 1, 2, kLanes}),
                          .share = random.pick<uint16_t>({1, 1, 3}),
                          .uses_acks = random.chance(0.3)});
    Layout::Tree& added = made.trees.back();
    if (plans_in_ranks_) move_into_ranks(added.root, random.pick({0.0, 0.5, 1.0}));
    if (added.root.needs_ranks()) {
      added.lanes = 1;
      added.uses_acks = false;
    }
    added.is_elastic = !added.uses_acks && random.chance(0.8);
    if (has_any_plans_ && tree != 0 && random.chance(0.25)) added.share = 0;
  }
  return made;
}

void Fabric::launch() { ranks = cluster.launch(job); }

void Fabric::run_into_call(size_t step) {
  const auto has_called = std::make_shared<bool>();
  job.ranks[random.below(job.ranks.size())].on_call = [=](size_t current) {
    *has_called |= current == step;
  };
  launch();
  const auto has_joined = [](const Rank* rank) { return rank->joined_at() != kNever; };
  const Time limit = cluster.now() + 200s;
  while (!*has_called || !std::ranges::all_of(ranks, has_joined)) {
    ASSERT_TRUE(cluster.scheduler().step(limit)) << ranks[0]->failure().reason;
  }
  cluster.run_for(random.up_to(random.pick<Duration>({20us, 300us, 3ms})));
}

void Fabric::expect_to_finish() {
  cluster.run_until_exit(ranks);
  expect_success(ranks);
  cluster.expect_nothing_left();
}

}  // namespace weir::sim
