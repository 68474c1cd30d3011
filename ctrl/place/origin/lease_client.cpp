#include "ctrl/place/origin/lease_client.hpp"

#include <set>

namespace weir::place {

void LeaseClient::acquire(const SubmittedJob& job, Time now) {
  attempts_[job.attempt] = job.spec.job;
  send(job, true, timing_.hold, now);
}

// Only a hold lists the resources. A later request must not create the lease again, because another
// job may have had the resources in between.
void LeaseClient::send(const SubmittedJob& job, bool is_hold, Duration term, Time now) {
  ByOwner owners;
  for (const Allocation& allocation : job.allocations) {
    std::vector<Allocation>& listed = owners[cluster_.owner(allocation.resource)];
    if (is_hold) listed.push_back(allocation);
  }
  LeaseRequest request{job.attempt, advance_counter(last_step_, now), term, job.spec.job,
                       job.spec.name};
  pending_[job.spec.job] = {is_hold, std::move(request), std::move(owners), now, now};
}

// A lost LeaseEnd does no harm, because the owner's next LeaseCheck is answered with another.
void LeaseClient::end(const SubmittedJob& job, Outbox& out) {
  std::set<AgentId> owners;
  for (const Allocation& each : job.allocations) owners.insert(cluster_.owner(each.resource));
  for (const AgentId owner : owners) out.emplace_back(owner, LeaseEnd{job.attempt});
  attempts_.erase(job.attempt);
  pending_.erase(job.spec.job);
}

std::optional<JobId> LeaseClient::job_of(Attempt attempt) const {
  const auto found = attempts_.find(attempt);
  return found == attempts_.end() ? std::nullopt : std::optional(found->second);
}

bool LeaseClient::awaits(JobId job, AgentId owner, const LeaseReply& reply) const {
  const auto found = pending_.find(job);
  return found != pending_.end() && found->second.request.step == reply.step &&
         found->second.waiting.contains(owner);
}

std::optional<Time> LeaseClient::count_grant(const SubmittedJob& job, AgentId owner, Time now) {
  Pending& pending = pending_.at(job.spec.job);
  pending.waiting.erase(owner);
  if (!pending.waiting.empty()) return std::nullopt;
  if (pending.is_hold) {
    extend(job, job.spec.term, now);
    return std::nullopt;
  }
  // Count the term from the first send, since no owner can have started it earlier.
  const Time until = pending.start + pending.request.term;
  pending_.erase(job.spec.job);
  return until;
}

std::map<JobId, LeaseClient::ByOwner> LeaseClient::flush(Time now, Outbox& out) {
  std::map<JobId, ByOwner> timed_out;
  for (auto& [job, pending] : pending_) {
    if (now >= pending.start + timing_.timeout) {
      timed_out[job] = std::move(pending.waiting);
    } else if (now >= pending.next_send) {
      pending.next_send = now + 4 * timing_.round;
      for (const auto& [owner, allocations] : pending.waiting) {
        pending.request.allocations = allocations;
        out.emplace_back(owner, pending.request);
      }
    }
  }
  for (const auto& [job, owners] : timed_out) pending_.erase(job);
  return timed_out;
}

Time LeaseClient::deadline() const {
  Time next = kNever;
  for (const auto& [job, pending] : pending_) {
    next = std::min({next, pending.next_send, pending.start + timing_.timeout});
  }
  return next;
}

}  // namespace weir::place
