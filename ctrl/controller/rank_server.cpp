#include "ctrl/controller/rank_server.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::controller {

constexpr uint32_t kMaxJobs = 4096;

void RankServer::receive(const wire::Path& path, wire::Bytes datagram, Time now) {
  if (datagram.size() < sizeof(wire::Echo)) return;
  const auto preamble = wire::load<wire::Preamble>(datagram.data());
  if (preamble.magic != wire::kMagic || !wire::is_control(preamble.type)) return;

  const std::lock_guard lock(mutex_);
  if (!wire::is_served(preamble.version)) return answer_wrong_version(path, datagram);
  if (wire::parse<wire::Echo>(datagram)) {
    // The doctor of version 1 expects a lane.
    return answer_echo(path, 0, datagram, config::kMaxMtu, preamble.version == 1 ? 1 : 0);
  }
  jobs_.skip_pause(now);
  // A job that was given up for its silence may have run on in its ranks.
  if (const ServedJob* job = jobs_.find_nonce(wire::nonce_of(datagram)).job;
      job != nullptr && job->was_given_up() && wire::parse<wire::Heartbeat>(datagram)) {
    jobs_.remove(*job);
  }
  if (const auto [job, rank] = jobs_.find_nonce(wire::nonce_of(datagram)); job != nullptr) {
    // A rank of version 1 cannot prove a new address, and gets less from here than it sends.
    if (!job->hear(*rank, path, datagram, now) && rank->version == 1) rank->path = path;
    if (job->receive(*rank, datagram, now)) callbacks_.wake_reconciler();
  } else {
    from_stranger(path, datagram, now);
  }
  if (const auto abort = jobs::parse_abort(datagram)) acknowledge_leave(path, *abort);
}

// Never answer with an abort: the sender's job may be running on trees that we have not found yet.
void RankServer::from_stranger(const wire::Path& path, wire::Bytes datagram, Time now) {
  if (const auto join = wire::parse<wire::Join>(datagram)) {
    rendezvous_.on_join(path, *join, now);
  } else if (const auto abort = jobs::parse_abort(datagram)) {
    rendezvous_.on_abort(*abort, now);
  } else if (const auto heartbeat = wire::parse<wire::Heartbeat>(datagram)) {
    if (heartbeat->leaving != 0) {
      acknowledge_leave(path, *heartbeat);
    } else if (heartbeat->preamble.version != 1) {
      // A rank that is offered no plan joins again, and so tells us of its job.
      send_message(path, heartbeat->preamble.version, wire::Status{.nonce = heartbeat->nonce});
    }
  }
}

std::string RankServer::count_refusal(const jobs::Tenant& tenant) const {
  return jobs_.count_live() < kMaxJobs
             ? jobs_.quota_refusal(tenant)
             : fmt::format("the controller is full, at {} jobs", kMaxJobs);
}

// A refusal would end a job that runs, so one that cannot be taken only waits.
bool RankServer::take_over(const jobs::PendingJob& pending, Time now) {
  const auto info = std::make_shared<JobInfo>();
  if (!resolver_.resolve(pending, *info).empty()) return false;
  // Its records may have been found on a switch meanwhile.
  if (jobs_.find_nonce(info->nonces.front()).job != nullptr) return true;
  if (!count_refusal(*pending.name().tenant).empty()) return false;
  info->params.key = pending.name().run;
  uint32_t newest_plan = 0;
  for (const jobs::JoinRequest* request : pending.confirmed())
    newest_plan = std::max(newest_plan, request->join.plan);
  if (newest_plan >= kPlanLimit) return false;
  add_running(info, newest_plan, now);
  log(fmt::format("job '{}' was recovered from its ranks", info->spec.name));
  callbacks_.wake_reconciler();
  return true;
}

bool RankServer::on_complete(const jobs::PendingJob& pending, Time now) {
  if (pending.name().run != 0) return take_over(pending, now);
  const auto info = std::make_shared<JobInfo>();
  std::string refusal = resolver_.resolve(pending, *info);
  if (refusal.empty()) {
    for (ServedJob* run : jobs_.runs_of(pending.name())) {
      const JobStatus status = run->status(now);
      if (!status.has_no_ranks || status.job->spec.workers != info->spec.workers) continue;
      if (!run->have_all_left() && run->silent_for(run->presumed_dead_after(), now) == nullptr)
        continue;
      run->fail(
          {wire::Cause::kPeer, "its ranks went silent, and a new run of the job took its place"},
          now);
    }
    refusal = count_refusal(*pending.name().tenant);
  }
  if (refusal.empty()) {
    jobs_.add(pending.to_job(*this, now), info);
    callbacks_.wake_reconciler();
  } else {
    on_refusal(pending, {wire::Cause::kRefused, refusal}, now);
  }
  return true;
}

void RankServer::on_refusal(const jobs::PendingJob& pending, const wire::Failure& failure,
                            Time now) {
  const JobInfo info{.tenant = pending.name().tenant->name, .spec = {.name = pending.name().name}};
  jobs_.add(pending.to_job(*this, now), std::make_shared<JobInfo>(info)).fail(failure, now);
}

uint32_t RankServer::adopt(const std::shared_ptr<const JobInfo>& info, Time now) {
  const std::lock_guard lock(mutex_);
  jobs_.skip_pause(now);
  if (const ServedJob* known = jobs_.find_nonce(info->nonces.front()).job) {
    if (!known->was_given_up()) return known->id();  // Its ranks have told us of it.
    jobs_.remove(*known);
  }
  return add_running(info, 0, now);
}

uint32_t RankServer::add_running(const std::shared_ptr<const JobInfo>& info, uint32_t newest_plan,
                                 Time now) {
  std::vector<jobs::Membership> ranks;
  for (const uint64_t nonce : info->nonces)
    ranks.push_back({nonce, static_cast<uint16_t>(ranks.size()), {}, now});
  // The job's tenant may have been removed from the fabric file since.
  const jobs::JobName name{&rendezvous_.tenant_named(info->tenant), info->spec.name};
  ServedJob& job = jobs_.add({*this, rendezvous_.new_job_id(), name, std::move(ranks), now}, info);
  job.resume(newest_plan, now);
  return job.id();
}

void RankServer::offer(uint32_t id, std::shared_ptr<const Deployment> deployment, Time now) {
  const std::lock_guard lock(mutex_);
  ServedJob* const job = jobs_.find(id);
  if (job != nullptr && !job->is_over()) job->offer(std::move(deployment), now);
}

bool RankServer::end(uint32_t id, const wire::Failure& failure, Time now) {
  const std::lock_guard lock(mutex_);
  ServedJob* const job = jobs_.find(id);
  if (job == nullptr) return rendezvous_.refuse(id, failure, now);
  if (job->is_over()) return false;
  job->fail(failure, now);
  return true;
}

void RankServer::expire(Time now) {
  const std::lock_guard lock(mutex_);
  jobs_.skip_pause(now);
  rendezvous_.expire(now);
  jobs_.expire(kLease, now);
}

std::vector<JobStatus> RankServer::jobs(Time now) const {
  const std::lock_guard lock(mutex_);
  return statuses(now);
}

RankServer::Listing RankServer::listing(Time now) const {
  const std::lock_guard lock(mutex_);
  return {statuses(now), rendezvous_.views(now)};
}

std::vector<JobStatus> RankServer::statuses(Time now) const {
  std::vector<JobStatus> all;
  jobs_.skip_pause(now);
  for (const auto& [id, job] : jobs_) all.push_back(job.status(now));
  return all;
}

}  // namespace weir::controller
