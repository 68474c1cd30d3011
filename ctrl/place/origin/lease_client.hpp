// The origin's side of the leases. It sends a request to every owner of a job's resources, and
// repeats it until all have granted it: first for a short hold, and then for the job's term.
#pragma once

#include <map>
#include <optional>

#include "ctrl/place/state.hpp"

namespace weir::place {

class LeaseClient {
 public:
  using ByOwner = std::map<AgentId, std::vector<Allocation>>;

  LeaseClient(const Cluster& cluster, const Timing& timing) : cluster_(cluster), timing_(timing) {}

  // Marks the attempt of a job from the state file as alive.
  void restore(const SubmittedJob& job) { attempts_[job.attempt] = job.spec.job; }
  void acquire(const SubmittedJob& job, Time now);
  void extend(const SubmittedJob& job, Duration term, Time now) { send(job, false, term, now); }
  void end(const SubmittedJob& job, Outbox& out);

  // None if the attempt is over.
  std::optional<JobId> job_of(Attempt attempt) const;
  bool is_pending(JobId job) const { return pending_.contains(job); }
  bool awaits(JobId job, AgentId owner, const LeaseReply& reply) const;
  // Once every owner has granted the term, returns the time until which the leases are certain.
  std::optional<Time> count_grant(const SubmittedJob& job, AgentId owner, Time now);

  // Sends the requests that are due. Drops those that have timed out, and returns for each of
  // their jobs the owners that did not reply.
  std::map<JobId, ByOwner> flush(Time now, Outbox& out);
  Time deadline() const;

 private:
  struct Pending {
    bool is_hold = false;
    LeaseRequest request;
    ByOwner waiting;
    Time start;
    Time next_send;
  };

  void send(const SubmittedJob& job, bool is_hold, Duration term, Time now);

  const Cluster& cluster_;
  Timing timing_;
  uint64_t last_step_ = 0;
  std::map<Attempt, JobId> attempts_;  // Only those that are alive.
  std::map<JobId, Pending> pending_;
};

}  // namespace weir::place
