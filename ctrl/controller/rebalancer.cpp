#include "ctrl/controller/rebalancer.hpp"

#include <algorithm>

#include "ctrl/controller/planning.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

constexpr Duration kBetweenMoves = std::chrono::seconds(5);
constexpr double kLeastGain = 1.1;
constexpr double kMostLoss = 0.95;
// A job stays where it is if the plan keeps this much of its rate.
constexpr double kCostOfStaying = 0.98;

// Interrupts a review when a new job waits for its trees.
struct Postponed {};

// As in planning, the slowest job comes first.
bool is_clearly_better(const plan::Plan& plan, const plan::Plan& than) {
  if (plan.slowest_bps() > than.slowest_bps() * kLeastGain) return true;
  return plan.total_bps() > than.total_bps() * kLeastGain &&
         plan.slowest_bps() >= than.slowest_bps() * kMostLoss;
}

bool survives_more(const plan::JobPlan& plan, const plan::JobPlan& than) {
  return plan::shared_switches(plan.trees).size() < plan::shared_switches(than.trees).size();
}

std::vector<Demand> as_they_are(const ManagedJobs::Selection& jobs, const FabricState& state) {
  std::vector<Demand> demands;
  for (const ManagedJob* job : jobs) {
    demands.push_back({job->info.get(), job->newest().shapes(), job->may_use_ranks(state)});
  }
  return demands;
}

bool is_changing_plans(const ManagedJob* job) {
  return job->status.has_all_ranks && job->status.oldest_plan < job->newest().version;
}

}  // namespace

void Rebalancer::review() {
  jobs_.refresh_fabric(true);
  const FabricState state = jobs_.fabric_for(jobs_.find_healthy(context_.fabric));
  const ManagedJobs::Selection jobs = jobs_.find_healthy(state);
  if (jobs.empty()) return;
  plan::Options options = context_.options;
  options.progress = [this](const std::string& line) {
    if (context_.options.progress) context_.options.progress(line);
    for (const JobStatus& status : context_.server.jobs(context_.clock())) {
      if (status.state == JobStatus::State::kWaiting) throw Postponed{};
    }
  };
  try {
    rate_and_move(jobs, state, options);
  } catch (const Postponed&) {
    jobs_.review_after(kJobsSettle);
  } catch (const plan::Error& error) {
    // For example, new trees may not fit beside the old ones.
    context_.log(fmt::format("the jobs keep their trees: {}", error.what()));
  }
}

void Rebalancer::rate_and_move(const ManagedJobs::Selection& jobs, const FabricState& state,
                               const plan::Options& options) {
  Capacities free = free_capacities(state);
  std::vector<Demand> demands = as_they_are(jobs, state);
  const plan::Plan current = plan_together(demands, state, free, context_.options);
  for (size_t index = 0; index < jobs.size(); ++index)
    jobs[index]->rated = current.jobs[index].trees;
  if (options.method == plan::Method::kEcmp) return;
  if (context_.clock() < next_move_at_) return jobs_.review_after(next_move_at_ - context_.clock());

  std::vector<bool> moves;
  for (const ManagedJob* job : jobs) {
    moves.push_back(!job->info->params.reproducible && job->status.has_all_ranks &&
                    !is_changing_plans(job));
    if (moves.back()) demands[moves.size() - 1].kept.clear();
  }
  if (std::ranges::any_of(jobs, is_changing_plans)) jobs_.review_after(kBetweenMoves);
  plan::Plan best = plan_together(demands, state, free, options);
  std::vector<bool> exposed;
  for (size_t index = 0; index < jobs.size(); ++index) {
    exposed.push_back(!jobs[index]->forgoes_standby &&
                      survives_more(best.jobs[index], current.jobs[index]));
  }
  if (!is_clearly_better(best, current)) return protect(jobs, exposed, state, options);

  // The planners move every job that they may. Put back those whose move gains nothing.
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (moves[index]) demands[index].kept = best.jobs[index].trees;
  }
  const double least_total = best.total_bps() * kCostOfStaying;
  const double least_floor = best.slowest_bps() * kCostOfStaying;
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (!moves[index] || exposed[index] ||
        current.jobs[index].rate_bps() < best.jobs[index].rate_bps() * kCostOfStaying)
      continue;
    std::vector<Demand> tried = demands;
    tried[index].kept = jobs[index]->newest().shapes();
    plan::Plan plan = plan_together(tried, state, free, options);
    if (plan.total_bps() < least_total || plan.slowest_bps() < least_floor) continue;
    demands = std::move(tried);
    best = std::move(plan);
    moves[index] = false;
  }

  next_move_at_ = context_.clock() + kBetweenMoves;
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (moves[index]) {
      jobs[index]->need = "the jobs gain by it";
      provisioner_.deploy(*jobs[index], best.jobs[index].trees, free);
    } else {
      jobs[index]->rated = best.jobs[index].trees;
    }
  }
}

// Gives new trees only to the jobs that one switch could stop, though the fabric has a way around.
void Rebalancer::protect(const ManagedJobs::Selection& jobs, const std::vector<bool>& exposed,
                         const FabricState& state, const plan::Options& options) {
  if (std::ranges::count(exposed, true) == 0) return;
  Capacities free = free_capacities(state);
  std::vector<Demand> demands = as_they_are(jobs, state);
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (exposed[index]) demands[index].kept.clear();
  }
  const plan::Plan plan = plan_together(demands, state, free, options);
  next_move_at_ = context_.clock() + kBetweenMoves;
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (!survives_more(plan.jobs[index], {jobs[index]->rated})) continue;
    jobs[index]->need = "it can now survive the loss of a switch";
    provisioner_.deploy(*jobs[index], plan.jobs[index].trees, free);
  }
}

}  // namespace weir::controller
