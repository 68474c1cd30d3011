// The origin's side of the leases.
#include "ctrl/place/lease/desk.hpp"

#include "dataplane/base/text.hpp"

namespace weir::place {
namespace {

ClaimsByOwner by_owner(const Cluster& cluster, const std::vector<Claim>& claims) {
  ClaimsByOwner owners;
  for (const Claim& claim : claims) owners[cluster.owner(claim.resource)].push_back(claim);
  return owners;
}

}  // namespace

// Only a hold names the claims. A later ask must not make a lease anew, as another job may have had
// the resource in between.
void Desk::ask(Job& job, Stage stage, Duration term, Time now) {
  ClaimsByOwner owners = by_owner(cluster_, job.claims);
  if (stage != Stage::kHold) {
    for (auto& [owner, claims] : owners) claims.clear();
  }
  Ask request{job.attempt, next_number(now), term, job.order.job, job.order.name};
  requests_.insert_or_assign(job.order.job,
                             Request{stage, {std::move(request), std::move(owners), pace_, now}});
}

void Desk::renew(const Renew& request, Time now) {
  const auto found = jobs_.find(request.job);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  if (!job.is_placed || requests_.contains(request.job) || job.renewal_begun == request.renewal) {
    return;
  }
  job.renewal_begun = request.renewal;
  ask(job, Stage::kRenew, request.term, now);
}

void Desk::hear(AgentId owner, const Answer& answer, Time now, Outbox& out) {
  board_.hear(answer.readings, now);
  const auto attempt = attempts_.find(answer.attempt);
  const auto request =
      attempt == attempts_.end() ? requests_.end() : requests_.find(attempt->second);
  if (request == requests_.end() || !request->second.canvass.awaits(owner, answer)) return;
  Job& job = jobs_.at(request->first);
  if (answer.is_granted) {
    request->second.canvass.count(owner);
    if (request->second.canvass.waiting().empty()) granted(job, now);
  } else if (answer.lacking != kNone && !job.is_placed) {
    fail(job, "another job or other traffic took " + cluster_.describe(answer.lacking), now, out);
  } else if (const std::string gone =
                 fmt::format("its lease at agent '{}' is gone", cluster_.name(owner));
             job.is_placed) {
    release(job.order.job, gone, now, out);
  } else {
    fail(job, gone, now, out);
  }
}

void Desk::granted(Job& job, Time now) {
  const JobId id = job.order.job;
  const Request request = std::move(requests_.extract(id).mapped());
  if (request.stage == Stage::kHold) {
    ask(job, Stage::kCommit, job.order.term, now);
    return;
  }
  job.until = std::max(job.until, request.canvass.granted_until());
  next_expiry_ = std::min(next_expiry_, job.until);
  job.reason.clear();
  job.renewal_over = job.renewal_begun;
  has_changed_ = true;
  if (request.stage == Stage::kRenew) return;
  job.is_placed = true;
  current_.reset();
  std::erase(queue_, id);
  events_.push_back({Event::Kind::kPlaced, id, job.order.name, ""});
}

void Desk::hear(AgentId owner, const Check& check, Time now, Outbox& out) {
  const auto attempt = attempts_.find(check.attempt);
  if (attempt == attempts_.end()) {
    out.push_back({owner, End{check.attempt}});
  } else if (check.is_revoked) {
    release(attempt->second, "it was released", now, out);
  }
}

// An End that is lost does no harm: the owner's next Check brings another.
void Desk::abandon(Job& job, Outbox& out) {
  for (const auto& [owner, claims] : by_owner(cluster_, job.claims)) {
    out.push_back({owner, End{job.attempt}});
  }
  attempts_.erase(std::exchange(job.attempt, 0));
  requests_.erase(job.order.job);
  job.claims.clear();
  if (current_ == job.order.job) current_.reset();
}

void Desk::give_up(Job& job, Time now, Outbox& out) {
  const Request request = std::move(requests_.extract(job.order.job).mapped());
  const ClaimsByOwner& silent = request.canvass.waiting();
  for (const auto& [owner, claims] : silent) board_.give_up_on(owner);
  std::string reason =
      fmt::format("agent '{}' does not answer", cluster_.name(silent.begin()->first));
  if (job.is_placed) {
    job.reason = std::move(reason);
    job.renewal_over = job.renewal_begun;
  } else {
    fail(job, std::move(reason), now, out);
  }
}

void Desk::expire(Time now, Outbox& out) {
  next_expiry_ = kNever;
  std::vector<JobId> over;
  for (const auto& [id, job] : jobs_) {
    if (!job.is_placed) continue;
    if (job.until <= now) {
      over.push_back(id);
    } else {
      next_expiry_ = std::min(next_expiry_, job.until);
    }
  }
  for (const JobId id : over) release(id, "its term is over", now, out);
}

void Desk::flush(Time now, Outbox& out) {
  if (now >= next_expiry_) expire(now, out);
  for (auto next = requests_.begin(); next != requests_.end();) {
    auto& [id, request] = *next++;
    if (request.canvass.is_overdue(now)) {
      give_up(jobs_.at(id), now, out);
    } else {
      request.canvass.flush(now, out);
    }
  }
}

}  // namespace weir::place
