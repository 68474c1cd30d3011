#include "ctrl/controller/provisioner.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "ctrl/controller/planning.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using namespace std::chrono_literals;

// A refusal waits for an earlier run to be found dead, or longer for a faulty fabric to recover.
constexpr Duration kRefusalDelay = 2s;
constexpr Duration kRefusalDelayWithFaults = 5s;
constexpr Duration kJoinRetry = 400ms;
constexpr Duration kRepairRetry = 1s;

std::string describe(const std::vector<plan::Tree>& trees) {
  const double megabits = std::round(plan::JobPlan{trees}.rate_bps() / 1e4) / 100;
  const auto standby = static_cast<size_t>(
      std::ranges::count_if(trees.begin() + 1, trees.end(), &plan::Tree::is_standby));
  const size_t working = trees.size() - standby;
  return fmt::format("{} tree{} for {:g} Mbit/s{}", working, working == 1 ? "" : "s", megabits,
                     standby == 0 ? "" : fmt::format(" and {} on standby", standby));
}

// Drops the trees that carry a negligible share. A job's only tree stays, whatever its rate.
std::vector<plan::Tree> worth_installing(std::vector<plan::Tree> trees) {
  const double total_bps = plan::JobPlan{trees}.rate_bps();
  std::erase_if(trees, [&](const plan::Tree& tree) {
    return tree.parts.empty() && !tree.is_standby() && tree.rate_bps < total_bps / 2500;
  });
  return trees;
}

// Trees that seem healthy keep their memory, so new ones may get too little.
bool is_worse_than_what_is_left(const std::vector<plan::Tree>& fresh, const ManagedJob& job) {
  const auto working = std::ranges::count_if(job.rated, std::not_fn(&plan::Tree::is_standby));
  const double left = 1 - job.status.lost_trees / std::max(static_cast<double>(working), 1.0);
  return plan::JobPlan{fresh}.rate_bps() < left * plan::JobPlan{job.rated}.rate_bps();
}

// Removes the last standby tree, if there is one.
bool drop_standby(std::vector<plan::Tree>& trees) {
  if (trees.size() < 2 || !trees.back().is_standby()) return false;
  trees.pop_back();
  return true;
}

// A standby tree is never a reason to refuse a job. Ranks of wire version 1 would give it work.
Deployment prepare_what_fits(ManagedJob& job, std::vector<plan::Tree> shapes,
                             const FabricState& state, Capacities& free, uint64_t quota_bytes) {
  const size_t planned = shapes.size();
  while (job.info->params.version == 1 && drop_standby(shapes)) {
  }
  for (;;) {
    try {
      Deployment made = prepare(job.info, job.version + 1, shapes, state, free, quota_bytes);
      job.forgoes_standby = shapes.size() < planned;
      return made;
    } catch (const plan::Error&) {
      if (!drop_standby(shapes)) throw;
    }
  }
}

// Where only its ranks can aggregate for a job, it tries them again whatever it has lost.
plan::Plan plan_by_any_means(std::vector<Demand> demands, const FabricState& state,
                             const Capacities& free, const plan::Options& options) {
  try {
    return plan_together(demands, state, free, options);
  } catch (const plan::Error&) {
    bool has_more = false;
    for (Demand& demand : demands) {
      if (demand.kept.empty() && !demand.job->aggregator_ports.empty())
        has_more |= !std::exchange(demand.uses_ranks, true);
    }
    if (!has_more) throw;
    return plan_together(demands, state, free, options);
  }
}

std::vector<const CompiledTree*> dead_trees(const ManagedJobs::Selection& jobs,
                                            const FabricState& state) {
  std::vector<const CompiledTree*> dead;
  for (const ManagedJob* job : jobs) {
    if (job->plans.empty()) continue;
    for (const CompiledTree& tree : job->newest().trees) {
      if (is_dead(tree, state)) dead.push_back(&tree);
    }
  }
  return dead;
}

Capacities free_without(const std::vector<const CompiledTree*>& trees, const FabricState& state) {
  Capacities free = free_capacities(state);
  for (const CompiledTree* tree : trees) {
    for (const CompiledTree::Aggregator& each : tree->aggregators) {
      const TreeView* const held = state.tree(each.node, tree->key());
      if (held == nullptr) continue;
      free[each.node].bytes += held->memory_bytes;
      ++free[each.node].trees;
    }
  }
  return free;
}

}  // namespace

void Provisioner::provide(const ManagedJobs::Selection& needy) {
  const FabricState state = jobs_.fabric_for(needy);
  const ManagedJobs::Selection kept = jobs_.find_healthy(state);
  const std::vector<const CompiledTree*> dead = dead_trees(needy, state);
  Capacities free = free_without(dead, state);
  plan::Plan plan;
  try {
    plan::Options options = context_.options;
    std::vector<Demand> demands;
    for (const ManagedJob* job : kept) demands.push_back({job->info.get(), job->newest().shapes()});
    for (const ManagedJob* job : needy) {
      demands.push_back({job->info.get(), {}, job->may_use_ranks(context_.fabric)});
      if (job->info->params.reproducible)
        demands.back().kept = {reproducible_tree(*job->info, state)};
      // Another seed may find a way around a fault that no switch sees.
      if (job->status.lost_trees != 0) options.seed += job->unexplained_repairs + 1;
    }
    plan = plan_by_any_means(demands, state, free, options);
  } catch (const std::runtime_error& error) {
    if (needy.size() == 1) return report_problem(*needy.front(), error.what());
    // Plan the jobs one by one, so that one job's problem does not hold up the others.
    for (ManagedJob* job : needy) {
      jobs_.refresh_fabric(false);
      provide({job});
    }
    return;
  }

  for (size_t index = 0; index < kept.size(); ++index) kept[index]->rated = plan.jobs[index].trees;
  // Remove the dead trees before installing any, because the plan counts on their memory.
  for (const CompiledTree* tree : dead) remove(*tree, context_.switches, state);
  for (size_t index = 0; index < needy.size(); ++index) {
    deploy(*needy[index], plan.jobs[kept.size() + index].trees, free);
  }
  if (!kept.empty()) jobs_.review_after(kJobsSettle);
}

void Provisioner::deploy(ManagedJob& job, const std::vector<plan::Tree>& shapes, Capacities& free) {
  if (job.has_unexplained_loss(context_.fabric)) {
    ++job.unexplained_repairs;
    if (!job.newest().needs_ranks() && is_worse_than_what_is_left(shapes, job))
      return report_problem(job, "they would be slower than those that still work");
  }
  context_.is_fabric_stale = true;
  std::shared_ptr<Deployment> deployment;
  try {
    deployment = std::make_shared<Deployment>(prepare_what_fits(
        job, worth_installing(shapes), jobs_.fabric_for({&job}), free, quota_left(job)));
    for (const CompiledTree& tree : deployment->trees) context_.roots.add_known(tree.key());
    install(*deployment, context_.switches, context_.fabric);
  } catch (const std::exception& error) {
    return report_problem(job, error.what());
  }
  job.version = deployment->version;
  job.plans.push_back(deployment);
  job.rated = deployment->shapes();
  job.deployed_at = context_.clock();
  job.problem.clear();
  context_.log(fmt::format("job '{}' has plan {}, with {}: {}", job.info->spec.name, job.version,
                           describe(job.rated), std::exchange(job.need, {})));
  jobs_.offer_newest_plan(job);
}

// The job's own old trees do not count, because they go once it has the new ones.
uint64_t Provisioner::quota_left(const ManagedJob& job) const {
  const std::vector<jobs::Tenant>& tenants = context_.fabric.fabric().controller.tenants;
  const auto tenant = std::ranges::find(tenants, job.info->tenant, &jobs::Tenant::name);
  if (tenant == tenants.end() || tenant->memory_bytes == 0) return UINT64_MAX;
  uint64_t left = tenant->memory_bytes;
  for (const auto& [id, other] : jobs_.all()) {
    if (&other == &job || other.plans.empty() || other.info->tenant != tenant->name) continue;
    left -= std::min(left, other.newest().memory_bytes());
  }
  return left;
}

void Provisioner::report_problem(ManagedJob& job, const std::string& problem) {
  const bool is_waiting = job.status.state == JobStatus::State::kWaiting;
  const bool is_new = std::exchange(job.problem, problem) != problem;
  // A problem must occur twice in a row to refuse the job, unless the job has waited a whole lease.
  const Duration delay = is_new                      ? kLease
                         : jobs_.has_fabric_faults() ? kRefusalDelayWithFaults
                                                     : kRefusalDelay;
  job.need.clear();
  job.retry_at = context_.clock() + (is_waiting ? kJoinRetry : kRepairRetry);
  if (is_waiting && context_.clock() - job.status.since >= delay) {
    context_.server.end(job.status.id, {wire::Cause::kRefused, problem}, context_.clock());
  } else if (!is_waiting && is_new) {
    context_.log(fmt::format("job '{}' can have no new trees: {}", job.info->spec.name, problem));
  }
}

}  // namespace weir::controller
