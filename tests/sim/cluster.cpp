#include "tests/sim/cluster.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "dataplane/base/text.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHang = 300s;
constexpr uint64_t kLivelockEvents = 50'000'000;

// Asking GoogleTest is slow.
bool has_failed_by(uint64_t events) { return events % 256 == 0 && testing::Test::HasFailure(); }

}  // namespace

void place_under(const Controller& controller, JobPlan& job) {
  for (RankModel& rank : job.ranks) {
    rank.settings.trees.resize(1);
    rank.settings.trees[0].endpoint = controller.endpoint();
  }
}

void give_rank_trees(JobPlan& job) {
  for (RankModel& rank : job.ranks) rank.settings.rank_trees = {.each = rank.settings.trees[0]};
}

void take_switch_as_rendezvous(JobPlan& job) {
  give_rank_trees(job);
  for (RankModel& rank : job.ranks) rank.settings.trees.at(0).role = host::Role::kRendezvous;
}

Controller& Cluster::add_controller(Node node, uint32_t chunk_bytes, const Layout& layout) {
  return controllers_.emplace_back(network_, node, chunk_bytes, layout, random_.fork());
}

uint32_t Cluster::trees_running() {
  uint32_t count = 0;
  for (Switch& each : switches_) count += each.is_up() ? each.registry().totals().jobs_running : 0;
  return count;
}

Switch& Cluster::add_switch(Node node, const SwitchModel& model) {
  return switches_.emplace_back(network_, node, model, random_.fork());
}

JobPlan Cluster::plan(const std::string& name, Workload workload,
                      const std::vector<Node>& hosts) const {
  RankModel model{.settings = {.job = name,
                               .world = workload.world(),
                               .reproducible = workload.is_reproducible()}};
  for (const Switch& each : switches_) {
    model.settings.trees.push_back({.endpoint = {address_of(each.node()), wire::kDefaultUdpPort}});
  }
  JobPlan job{.workload = std::make_shared<Workload>(std::move(workload))};
  for (uint16_t rank = 0; rank < model.settings.world; ++rank) {
    model.host = hosts.at(rank);
    model.settings.rank = rank;
    job.ranks.push_back(model);
  }
  return job;
}

Ranks Cluster::launch(const JobPlan& plan) {
  Ranks ranks;
  for (const RankModel& model : plan.ranks) {
    ranks.push_back(&ranks_.emplace_back(network_, model, plan.workload, random_.fork()));
  }
  return ranks;
}

void Cluster::run_for(Duration span) {
  const Time end = now() + span;
  for (uint64_t events = 0; !has_failed_by(events) && scheduler_.step(end);) ++events;
}

void Cluster::run_until_exit(const Ranks& ranks) {
  const Time limit = now() + kHang;
  uint64_t events = 0;
  for (const Rank* rank : ranks) {
    while (!rank->has_exited()) {
      if (has_failed_by(events++)) return;
      ASSERT_TRUE(events < kLivelockEvents && scheduler_.step(limit))
          << "rank " << rank->model().settings.rank << " of job " << rank->model().settings.job
          << " hangs after " << rank->calls_finished() << " calls";
    }
  }
}

void Cluster::expect_nothing_left() {
  // A lease for a job to fail, another for it to be forgotten, and time for late packets' claims.
  Duration lease{};
  for (const Switch& each : switches_) lease = std::max(lease, each.model().policy.lease);
  const auto holds_jobs = [&](Switch& each) {
    return each.is_up() && !each.registry().jobs(now()).empty();
  };
  for (const Time end = now() + 2 * lease + 15s; now() < end && !testing::Test::HasFailure();) {
    run_for(1s);
    if (network_.is_idle() && std::ranges::none_of(switches_, holds_jobs)) break;
  }
  if (testing::Test::HasFailure()) return;
  for (Switch& each : switches_) {
    if (!each.is_up()) continue;
    EXPECT_EQ(each.buffers_in_use(), 0U);
    EXPECT_EQ(each.registry().totals().memory_reserved_bytes, 0U);
    EXPECT_EQ(each.registry().jobs(now()).size(), 0U);
  }
}

}  // namespace weir::sim
