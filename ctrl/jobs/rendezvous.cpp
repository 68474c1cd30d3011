#include "ctrl/jobs/rendezvous.hpp"

#include <algorithm>

#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

using aggregate::Verdict;
using wire::Cause;

constexpr size_t kMaxPendingJobs = 256;
constexpr size_t kMaxJoinRequests = size_t{4} * wire::kMaxRanks;
constexpr size_t kMaxListed = size_t{4} * wire::kMaxRanks;  // Absent ranks, of all pending jobs.

// A job that has other switches starts on those.
wire::Failure while_draining() {
  return {Cause::kRefused, "the switch is draining, and admits no more jobs", true};
}

bool is_well_formed(const wire::Join& join) {
  return join.nonce != 0 && join.world <= wire::kMaxRanks && join.rank < join.world &&
         join.tree_index < join.trees && join.reproducible <= 1 &&
         join.preamble.version <= join.newest_version;
}

}  // namespace

Rendezvous::Rendezvous(const std::vector<Tenant>& tenants, ControlIo& io, Owner& owner)
    : io_(io), owner_(owner), job_limiter_(kMaxPendingJobs), request_limiter_(kMaxJoinRequests) {
  set_tenants(tenants);
}

void Rendezvous::set_tenants(const std::vector<Tenant>& tenants) {
  tenants_.clear();
  for (const Tenant& tenant : tenants) tenants_.push_back(&(known_tenants_[tenant.name] = tenant));
  job_limiter_.set_several_tenants(tenants.size() > 1);
  request_limiter_.set_several_tenants(tenants.size() > 1);
}

const Tenant& Rendezvous::tenant_named(const std::string& name) const {
  const auto found = known_tenants_.find(name);
  return found == known_tenants_.end() ? default_tenant() : found->second;
}

// Static, since jobs point to it until they are destroyed.
const Tenant& Rendezvous::default_tenant() {
  static const Tenant tenant{.name = "default"};
  return tenant;
}

const Tenant* Rendezvous::tenant_of(const wire::Join& join) const {
  if (tenants_.empty()) return &default_tenant();
  for (const Tenant* tenant : tenants_) {
    if (wire::is_signed_by(join, tenant->token)) return tenant;
  }
  return nullptr;
}

void Rendezvous::reject(const wire::Path& path, const wire::Join& join,
                        const wire::Failure& failure) {
  io_.send_message(path, join.preamble.version, wire::abort_for(join.nonce, failure));
}

Verdict Rendezvous::on_join(const wire::Path& path, const wire::Join& join, Time now) {
  if (!is_well_formed(join)) return Verdict::kMalformed;
  const Tenant* tenant = tenant_of(join);
  if (tenant == nullptr) {
    reject(path, join,
           {Cause::kRefused,
            fmt::format(
                "{} {} WEIR_TOKEN", io_.name(),
                wire::is_signed_by(join, "") ? "needs a token; set" : "knows no such token; check"),
            // A job that runs already can do without us.
            join.run != 0});
    return Verdict::kWrongToken;
  }
  if (draining_) {
    reject(path, join, while_draining());
    return Verdict::kTaken;
  }

  const JobName name{tenant, as_text(join.job.str()), join.tree_index, join.run};
  auto job = jobs_.find(name);
  if (const auto request = requests_.find(join.nonce); request != requests_.end()) {
    if (request->second.job != job) return Verdict::kMalformed;
    if (job->second.refresh(join, path, now) && hand_over(job, now)) return Verdict::kTaken;
  } else {
    const Source source{tenant, path.remote.address};
    const bool is_new = job == jobs_.end();
    if (!request_limiter_.has_room_for(source) || (is_new && !job_limiter_.has_room_for(source))) {
      return Verdict::kTooManyJoins;
    }
    if (is_new) {
      job = jobs_.try_emplace(name, new_job_id(), name, source.address, now).first;
      job_limiter_.take(source);
    }
    job->second.add(join, path, io_.random(), now);
    requests_.emplace(join.nonce, Request{job, source});
    request_limiter_.take(source);
  }

  wire::Pending pending = job->second.pending_for(join, path, now);
  pending.rank_is_taken = owner_.is_rank_taken(name, join.rank) ? 1 : 0;
  io_.send_message(path, join.preamble.version, pending);
  return Verdict::kTaken;
}

void Rendezvous::on_abort(const wire::Abort& abort, Time now) {
  const auto request = requests_.find(abort.nonce);
  if (request == requests_.end()) return;
  const auto job = request->second.job;
  // Ignore an unconfirmed request. It may be an earlier run's, which must not end this one.
  const JoinRequest& own = job->second.requests().at(abort.nonce);
  if (own.confirmed) refuse(job, failure_from(own.join.rank, abort), now);
}

// Returns true if the owner has taken the job, as admitted or as refused.
bool Rendezvous::hand_over(PendingJobs::iterator job, Time now) {
  const std::optional<std::string> conflict = job->second.decide(now);
  if (!conflict) return false;
  if (draining_) {
    refuse(job, while_draining(), now);
  } else if (!conflict->empty()) {
    refuse(job, {Cause::kMismatch, *conflict}, now);
  } else if (owner_.on_complete(job->second, now)) {
    forget(job);
  } else {
    return false;
  }
  return true;
}

bool Rendezvous::refuse(uint32_t id, const wire::Failure& failure, Time now) {
  const auto job =
      std::ranges::find(jobs_, id, [](const auto& entry) { return entry.second.id(); });
  if (job == jobs_.end()) return false;
  refuse(job, failure, now);
  return true;
}

void Rendezvous::refuse(PendingJobs::iterator job, const wire::Failure& failure, Time now) {
  owner_.on_refusal(job->second, failure, now);
  forget(job);
}

void Rendezvous::forget(PendingJobs::iterator job) {
  for (const auto& [nonce, request] : job->second.requests()) forget_request(nonce);
  job_limiter_.release({job->first.tenant, job->second.first_sender()});
  jobs_.erase(job);
}

void Rendezvous::forget_request(uint64_t nonce) {
  request_limiter_.release(requests_.at(nonce).source);
  requests_.erase(nonce);
}

void Rendezvous::expire(Time now) {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto job = next++;
    for (const uint64_t nonce : job->second.expire(now)) forget_request(nonce);
    if (job->second.requests().empty()) {
      forget(job);
    } else {
      hand_over(job, now);
    }
  }
}

std::vector<JobView> Rendezvous::views(Time now) const {
  std::vector<JobView> views;
  for (const auto& [name, job] : jobs_) {
    JobView view{.id = job.id(), .name = name.name, .tenant = name.tenant->name};
    for (const auto& [nonce, request] : job.requests()) {
      view.world = std::max(view.world, request.join.world);
      view.ranks.push_back(
          {.rank = request.join.rank, .path = request.path, .silent_for = now - request.heard_at});
    }
    std::ranges::sort(view.ranks, {}, &RankView::rank);
    // Bound the list, or each join of a flood would add thousands of ranks to the API's answers.
    const std::vector<uint16_t> absent = job.absent(view.world, now);
    std::copy_n(absent.begin(), std::min(absent.size(), kMaxListed / jobs_.size()),
                std::back_inserter(view.waiting_for));
    views.push_back(std::move(view));
  }
  return views;
}

}  // namespace weir::jobs
