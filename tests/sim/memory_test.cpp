// Many jobs on one switch's slot memory, and ranks whose own memory runs out.
#include <gmock/gmock.h>

#include <deque>

#include "dataplane/base/text.hpp"
#include "tests/sim/audit.hpp"
#include "tests/sim/fabric.hpp"
#include "tests/sim/program.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;

// Jobs of two ranks, on a path that is long enough for their windows to set their speed.
class SlotMemory : public testing::Test {
 protected:
  static constexpr uint32_t kChunk = 256;
  static constexpr uint32_t kWindow = 128;
  static constexpr uint64_t kUnit = 2 * wire::slot_bytes(kChunk);  // For each chunk of a window.
  static constexpr Duration kRoundTrip = 1ms;

  void start(uint64_t units, std::vector<jobs::Tenant> tenants = {}) {
    root = &cluster.add_switch(star.hub, {{.memory_bytes = units * kUnit,
                                           .max_chunk_bytes = kChunk,
                                           .max_window = kWindow,
                                           .lease = 30s,
                                           .tenants = std::move(tenants)}});
  }

  // It stays after its one call, which it makes so long after it has joined.
  JobPlan plan(uint64_t chunks, Duration delay = {}, const std::string& token = "") {
    Workload workload(2, false, Random(chunks));
    workload.add({.count = chunks * kChunk / 8, .dtype = wire::Dtype::kI64}, Placement::kInPlace);
    JobPlan job = cluster.plan(fmt::format("job {}", ++planned), std::move(workload), star.hosts);
    for (RankModel& rank : job.ranks) {
      rank.settings.token = token;
      rank.first_call_delay = delay;
      rank.leaves = false;
    }
    return job;
  }

  jobs::JobView view(const Ranks& job) {
    const std::vector<jobs::JobView> all = root->registry().jobs(cluster.now());
    return *std::ranges::find(all, job[0]->model().settings.job, &jobs::JobView::name);
  }

  // The chunks that each job sums in a round trip, once the windows have settled.
  std::vector<double> windows_of(const std::vector<Ranks>& busy) {
    constexpr int kRounds = 10;
    cluster.run_for(20 * kRoundTrip);
    std::vector<double> windows;
    windows.reserve(busy.size());
    for (const Ranks& job : busy) windows.push_back(-static_cast<double>(view(job).chunks_closed));
    cluster.run_for(kRounds * kRoundTrip);
    for (size_t index = 0; index < busy.size(); ++index) {
      windows[index] = (windows[index] + view(busy[index]).chunks_closed) / kRounds;
    }
    return windows;
  }

  void finish(const Ranks& job) {
    while (std::ranges::count(job, 1, &Rank::calls_finished) != 2 && !HasFailure()) {
      ASSERT_FALSE(job[0]->has_failed()) << job[0]->failure().reason;
      cluster.run_for(kRoundTrip);
    }
  }

  static auto are_near(double window) {
    return testing::Each(testing::DoubleNear(window, 0.15 * window));
  }

  Cluster cluster{Random(1)};
  const Star star{cluster.network(), 2, 0, [] { return LinkModel{.delay = kRoundTrip / 2}; }};
  Switch* root = nullptr;
  uint32_t planned = 0;
};

TEST_F(SlotMemory, TheFirstAndTheLastOfAThousandJobsGetTheWholeWindow) {
  start(1000 + 4 * kWindow);
  const Ranks first = cluster.launch(plan(8000, 1s));
  // A switch lets only so many jobs form at once.
  while (planned < 999) {
    cluster.launch(plan(planned % 50 == 0 ? 300 : 1));
    cluster.run_for(100us);
  }
  cluster.run_for(500ms);
  EXPECT_EQ(root->buffers_in_use(), 0U) << "idle jobs keep results";
  const Ranks last = cluster.launch(plan(8000));
  EXPECT_THAT(windows_of({last}), are_near(kWindow));
  while (!first[0]->is_in_a_call()) cluster.run_for(kRoundTrip);
  EXPECT_THAT(windows_of({first}), are_near(kWindow));
  EXPECT_EQ(root->registry().totals().jobs_running, 1000U);
  EXPECT_EQ(view(last).borrowed_bytes, 0U);
}

TEST_F(SlotMemory, AWindowShrinksWhileOthersAreBusyAndThenGrowsAgain) {
  start(160);
  std::vector<Ranks> busy = {cluster.launch(plan(30'000))};
  EXPECT_THAT(windows_of(busy), are_near(kWindow));
  while (busy.size() < 4) {
    busy.push_back(cluster.launch(plan(2500)));
    cluster.run_for(10 * kRoundTrip);
  }
  EXPECT_THAT(windows_of(busy), are_near(35));
  for (size_t index = 1; index < busy.size(); ++index) finish(busy[index]);
  cluster.run_for(60ms);
  EXPECT_THAT(windows_of({busy[0]}), are_near(kWindow));
  finish(busy[0]);
}

// Each job's call begins as the one before ends, long before that job counts as idle.
TEST_F(SlotMemory, JobsThatTakeTurnsLeaveTheMemoryToEachOther) {
  start(4 * kWindow);
  while (planned < 30) {
    const Ranks job = cluster.launch(plan(300));
    finish(job);
    EXPECT_LT(job[0]->outcome_at() - job[0]->joined_at(), 8 * kRoundTrip) << planned;
  }
  EXPECT_EQ(root->count(aggregate::Verdict::kNoSlotMemory), 0U);
}

TEST_F(SlotMemory, JobsThatWaitForALateRankKeepOnlyTheirShare) {
  start(160);
  std::vector<Ranks> waiting;
  while (waiting.size() < 3) {
    waiting.push_back(cluster.launch(plan(4000)));
    cluster.run_for(15 * kRoundTrip);
  }
  for (const Ranks& job : waiting) job[1]->stop();
  const Ranks busy = cluster.launch(plan(20'000));
  cluster.run_for(400ms);
  EXPECT_THAT(windows_of({busy}), testing::Each(testing::Ge(0.85 * 35)));
  for (const Ranks& job : waiting) job[1]->resume();
  for (const Ranks& job : waiting) finish(job);
}

TEST_F(SlotMemory, StoppedJobsKeepTheirLoansAndOthersShareTheRest) {
  start(1000);
  std::vector<Ranks> stopped;
  uint64_t held_bytes = 0;
  while (stopped.size() < 10) {
    stopped.push_back(cluster.launch(plan(3000)));
    cluster.run_for(15 * kRoundTrip);
    for (Rank* rank : stopped.back()) rank->stop();
    cluster.run_for(1200ms);
    held_bytes += view(stopped.back()).borrowed_bytes + kUnit;
  }
  EXPECT_GT(held_bytes, 700 * kUnit);
  EXPECT_EQ(root->registry().free_bytes(), 1000 * kUnit - held_bytes);
  const Ranks busy = cluster.launch(plan(1000));
  const double left = 1000 - static_cast<double>(held_bytes) / kUnit;
  EXPECT_GT(left, 8);
  EXPECT_THAT(windows_of({busy}), testing::Each(testing::Ge(left / 3)));
  finish(busy);
  for (const Ranks& job : stopped) std::ranges::for_each(job, &Rank::resume);
  for (const Ranks& job : stopped) finish(job);
  cluster.run_for(300ms);
  EXPECT_EQ(root->registry().free_bytes(), (1000 - planned) * kUnit);
}

TEST_F(SlotMemory, ATenantsJobsShareItsQuotaAndLeaveTheRestToOthers) {
  start(400, {{"small", "s", 64 * kUnit}, {"large", "l"}});
  const std::vector small = {cluster.launch(plan(2000, {}, "s")),
                             cluster.launch(plan(2000, {}, "s"))};
  const Ranks large = cluster.launch(plan(10'000, {}, "l"));
  EXPECT_THAT(windows_of(small), are_near(28));
  EXPECT_THAT(windows_of({large}), are_near(kWindow));
  const Ranks third = cluster.launch(plan(100, {}, "s"));
  while (third[0]->calls_finished() == 0 && !third[0]->has_failed()) {
    cluster.run_for(kRoundTrip / 4);
    uint64_t bytes = 0;
    for (const jobs::JobView& job : root->registry().jobs(cluster.now())) {
      if (job.tenant == "small") bytes += job.memory_bytes + job.borrowed_bytes;
    }
    ASSERT_LE(bytes, 64 * kUnit);
  }
  finish(third);
}

TEST_F(SlotMemory, AReservationTakesBackWhatWasLent) {
  start(160);
  const Ranks busy = cluster.launch(plan(4000));
  EXPECT_THAT(windows_of({busy}), are_near(kWindow));
  root->reserve_all_but(0);
  cluster.run_for(4 * kRoundTrip);
  EXPECT_EQ(view(busy).borrowed_bytes, 0U);
  EXPECT_THAT(windows_of({busy}), are_near(1));
  finish(busy);
}

// The memory is little more than the jobs reserve, while each rank starts with a whole window.
TEST(ManyJobs, AllFinishWhenTheyWakeTogether) {
  uint64_t refused_chunks = 0;
  for_each_seed(40, [&](Random random) {
    Scenario scenario(random.fork(), {.switches = random.pick({1U, 1U, 2U})});
    Cluster& cluster = scenario.cluster;
    std::deque<Audit> audits;
    Ranks all;
    for (uint32_t left = random.between(5, 30); left != 0; --left) {
      Program program(random.fork());
      if (program.has_a_large_call()) continue;
      Workload workload(static_cast<uint16_t>(random.between(2, 4)),
                        program.kind() == Program::Kind::kReproducible, random.fork());
      program.write_first_run(workload, scenario.chunk_bytes);
      JobPlan job = scenario.with_habits(fmt::format("job {}", left), std::move(workload));
      for (RankModel& rank : job.ranks) {
        rank.start_delay = {};
        rank.first_call_delay = 1s;
      }
      audits.emplace_back(job);
      std::ranges::copy(cluster.launch(job), std::back_inserter(all));
    }
    cluster.run_for(990ms);
    for (Switch& each : cluster.switches()) each.reserve_all_but(random.pick({0U, 100'000U}));
    cluster.run_until_exit(all);
    expect_success(all);
    for (const Audit& audit : audits) audit.expect_right_results();
    for (const Switch& each : cluster.switches()) {
      if (each.model().memory_shortage == 0)
        refused_chunks += each.count(aggregate::Verdict::kNoSlotMemory);
    }
    cluster.expect_nothing_left();
  });
  if (std::getenv("WEIR_SIM_SEEDS") == nullptr) {
    EXPECT_GT(refused_chunks, 0U) << "the memory never ran out";
  }
}

TEST(OutOfMemory, AnyAllocationMayFailAndEveryRankIsToldWhy) {
  uint64_t failed_jobs = 0;
  for_each_seed(400, [&](Random random) {
    Program program(random.fork());
    if (program.has_a_large_call()) return;
    Fabric fabric(random.fork(),
                  {.is_planned = random.chance(0.5),
                   .trees = random.pick({1U, 2U}),
                   .add_calls =
                       [&](Fabric& made, Workload& workload) {
                         program.write_first_run(workload, made.chunk_bytes);
                       },
                   .is_reproducible = program.kind() == Program::Kind::kReproducible});
    const Audit audit(fabric.job);
    fabric.run_into_call(0);
    const size_t index = random.below(fabric.ranks.size());
    Rank& victim = *fabric.ranks[index];
    victim.heap.fail_after(random.below(random.pick({10U, 100U, 500U})),
                           random.pick({1U, 2U, UINT32_MAX}));
    fabric.cluster.run_until_exit(fabric.ranks);
    audit.expect_right_results();
    if (!victim.has_failed()) return expect_success(fabric.ranks);

    ++failed_jobs;
    expect_failure({&victim}, {wire::Cause::kAborted}, "^out of memory$", kNever);
    Ranks others = without(fabric.ranks, index);
    std::erase_if(others, [](const Rank* rank) { return rank->has_succeeded(); });
    expect_failure(others, {wire::Cause::kPeer},
                   fmt::format("rank {} aborted the job: out of memory", index),
                   victim.outcome_at() + 1s);
    fabric.cluster.expect_nothing_left();
  });
  if (std::getenv("WEIR_SIM_SEEDS") == nullptr) {
    EXPECT_GT(failed_jobs, 10U);
  }
}

}  // namespace
}  // namespace weir::sim
