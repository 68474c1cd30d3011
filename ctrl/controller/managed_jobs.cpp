#include "ctrl/controller/managed_jobs.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using namespace std::chrono_literals;

// Ranks get this long to leave their old trees by themselves.
constexpr Duration kDrainTime = 1s;
// A link must stay up this long before any job moves back to it.
constexpr Duration kFabricSettles = 2s;
// Ranks get this long to regain a lost tree. The time doubles whenever new trees did not help.
constexpr Duration kLossGrace = 3s;
constexpr uint32_t kMaxDoublings = 5;
constexpr Duration kLossForgotten = 5min;
constexpr size_t kMaxInstalledPlans = 3;

}  // namespace

std::map<uint32_t, ManagedJob> ManagedJobs::snapshot() const {
  const std::lock_guard lock(mutex_);
  return snapshot_;
}

void ManagedJobs::publish() {
  const std::lock_guard lock(mutex_);
  snapshot_ = jobs_;
}

void ManagedJobs::offer_newest_plan(const ManagedJob& job) {
  {
    const std::lock_guard lock(mutex_);
    snapshot_[job.status.id] = job;
  }
  context_.server.offer(job.status.id, job.plans.back(), context_.clock());
}

void ManagedJobs::refresh_fabric(bool asks_switches) {
  asks_switches |= std::exchange(context_.is_fabric_stale, false);
  context_.fabric = asks_switches ? context_.switches.fresh_state() : context_.switches.state();
  fault_log_.update(fabric_, context_.log);
  std::vector<std::string> faults = fabric_.faults();
  if (faults == faults_) return;
  faults_ = std::move(faults);
  review_at_ = context_.clock() + kFabricSettles;
  for (auto& [id, job] : jobs_) job.retry_at = {};
}

void ManagedJobs::adopt_unknown() {
  const std::vector<std::string> records =
      context_.roots.scan(context_.switches, fabric_, context_.log);
  if (records.empty()) return;
  std::map<uint64_t, ManagedJob*> by_key;  // Null for a job that needs no records.
  for (const JobStatus& status : context_.server.jobs(context_.clock())) {
    const auto known = jobs_.find(status.id);
    // Its ranks may have told us of it before its roots answered.
    const bool lacks_plans = status.state == JobStatus::State::kRunning &&
                             (known == jobs_.end() || known->second.plans.empty());
    if (!lacks_plans && !status.was_given_up) by_key[status.job->params.key] = nullptr;
  }
  for (Deployment& each : read_records(records, fabric_, context_.log)) {
    const auto deployment = std::make_shared<const Deployment>(std::move(each));
    const auto [entry, is_new] = by_key.try_emplace(deployment->job->params.key);
    ManagedJob*& job = entry->second;
    if (is_new) {
      const uint32_t id = context_.server.adopt(deployment->job, context_.clock());
      job = &(jobs_[id] = {deployment->job, {id}});
      context_.log(fmt::format("job '{}' was recovered from the switches", job->info->spec.name));
    }
    if (job == nullptr) continue;
    job->plans.push_back(deployment);
    job->rated = deployment->shapes();
    // Skip a version. Ranks may hold the next one too, if all of its roots have gone.
    job->version = deployment->version + 1;
    if (deployment->is_whole) offer_newest_plan(*job);
  }
  review_after(kFabricSettles);
}

void ManagedJobs::update() {
  std::map<uint32_t, ManagedJob> live;
  for (JobStatus& status : context_.server.jobs(context_.clock())) {
    if (status.state >= JobStatus::State::kFinished) continue;
    auto known = jobs_.extract(status.id);
    ManagedJob& job = live[status.id] = known ? std::move(known.mapped()) : ManagedJob{};
    if (status.state == JobStatus::State::kWaiting) {
      auto info = std::make_shared<JobInfo>(*status.job);
      info->params.chunk_bytes = fit_chunk(*info, fabric_);
      job.info = std::move(info);
    } else if (!job.info) {
      job.info = status.job;  // It runs already, so its chunks stay as they are.
    }
    job.status = std::move(status);
    update(job);
  }
  for (auto& [id, ended] : jobs_) {
    if (!ended.plans.empty()) review_after(kJobsSettle + kDrainTime);
    while (!ended.plans.empty()) drain(ended, 0);
  }
  jobs_ = std::move(live);
}

void ManagedJobs::update(ManagedJob& job) {
  const JobStatus& status = job.status;
  job.version = std::max(job.version, status.newest_plan);
  while (job.plans.size() > 1 && job.plans.front()->version < status.oldest_plan) {
    drain(job, 0);
    // Plan the job again, because its new parts had to fit beside the old ones.
    if (job.info->reserves_parts()) review_after(kJobsSettle + kDrainTime);
  }
  // Keep the plan in use and the newest ones, as ranks do.
  if (job.plans.size() > kMaxInstalledPlans)
    drain(job, job.plans.front()->version == status.oldest_plan ? 1 : 0);
  if (!job.plans.empty() && job.newest().damage(fabric_).empty()) job.problem.clear();
  const bool is_calm =
      status.lost_trees == 0 && context_.clock() - job.deployed_at >= kLossForgotten;
  // The job may now aggregate in its ranks again.
  if (is_calm && std::exchange(job.unexplained_repairs, 0) != 0) review_after(kJobsSettle);
  if (!status.expired_lease.empty()) end_if_gone(job);
}

void ManagedJobs::end_if_gone(ManagedJob& job) {
  const JobStatus& status = job.status;
  // While a tree lives, a silent rank has only lost its path to the controller.
  const auto is_gone = [&](const CompiledTree& tree) {
    const CompiledTree::Aggregator& root = tree.aggregators.front();
    return is_dead(tree, fabric_) ||
           (status.has_no_ranks && (root.rank || fabric_.is_silent(root.node)));
  };
  const auto are_gone = [&](const auto& plan) { return std::ranges::all_of(plan->trees, is_gone); };
  if (!std::ranges::all_of(job.plans, are_gone)) return;
  // If only the controller is cut off, the job runs well. Its ranks take a failure of one tree from
  // a controller as none, and its trees are left to their leases.
  const auto may_run = [&](const CompiledTree& tree) { return !is_dead(tree, fabric_); };
  const auto has_one = [&](const auto& plan) { return std::ranges::any_of(plan->trees, may_run); };
  const bool may_go_on = job.plans.empty() || std::ranges::any_of(job.plans, has_one);
  if (may_go_on) {
    job.plans.clear();
    review_after(kJobsSettle);
  }
  context_.server.end(status.id, {wire::Cause::kPeer, status.expired_lease, may_go_on},
                      context_.clock());
}

void ManagedJobs::drain(ManagedJob& job, size_t index) {
  draining_.push_back({job.plans[index], context_.clock() + kDrainTime});
  job.plans.erase(job.plans.begin() + static_cast<ptrdiff_t>(index));
}

void ManagedJobs::remove_drained(bool at_once) {
  const Time now = context_.clock();
  std::erase_if(draining_, [&](const DrainingPlan& plan) {
    if (!at_once && now < plan.remove_at) return false;
    for (const CompiledTree& tree : plan.deployment->trees)
      remove(tree, context_.switches, fabric_);
    return true;
  });
}

std::string ManagedJobs::need_of(const ManagedJob& job) const {
  const JobStatus& status = job.status;
  if (context_.clock() < job.retry_at) return {};
  if (status.state == JobStatus::State::kWaiting) return "its ranks have joined";
  if (!status.has_all_ranks) return {};
  if (job.plans.empty()) return "its trees are unknown";
  if (std::string damage = job.newest().damage(fabric_); !damage.empty()) return damage;
  if (status.newest_plan > job.newest().version) return "its newest trees were not found";
  if (status.lost_for < kLossGrace * (1 << std::min(job.unexplained_repairs, kMaxDoublings)))
    return {};
  return fmt::format("its ranks cannot use {} of its trees", status.lost_trees);
}

ManagedJobs::Selection ManagedJobs::find_needy() {
  Selection needy;
  for (auto& [id, job] : jobs_) {
    job.need = need_of(job);
    if (!job.need.empty()) needy.push_back(&job);
  }
  return needy;
}

ManagedJobs::Selection ManagedJobs::find_healthy(const FabricState& fabric) {
  Selection healthy;
  for (auto& [id, job] : jobs_) {
    if (!job.need.empty() || job.plans.empty() || job.status.has_no_ranks) continue;
    if (job.newest().damage(fabric).empty()) healthy.push_back(&job);
  }
  return healthy;
}

FabricState ManagedJobs::fabric_for(const Selection& jobs) const {
  FabricState fabric = fabric_;
  for (const ManagedJob* job : jobs) fabric.exclude_switches_without(job->info->params.version);
  return fabric;
}

void ManagedJobs::review_after(Duration delay) {
  if (review_at_ == kNever) review_at_ = context_.clock() + delay;
}

bool ManagedJobs::take_due_review() {
  const bool is_due = context_.clock() >= review_at_;
  if (is_due) review_at_ = kNever;
  return is_due;
}

}  // namespace weir::controller
