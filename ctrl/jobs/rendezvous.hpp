// Collects the ranks' join requests until their job is complete, at a switch or at a controller.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "ctrl/jobs/fair_share.hpp"
#include "ctrl/jobs/job_view.hpp"
#include "ctrl/jobs/pending_job.hpp"
#include "dataplane/aggregate/verdict.hpp"

namespace weir::jobs {

class Rendezvous {
 public:
  // The owner takes over each complete or refused job, and from then on answers its joins.
  class Owner {
   public:
    // Returns false if the owner cannot decide yet. The rendezvous then asks again later.
    virtual bool on_complete(const PendingJob& pending, Time now) = 0;
    virtual void on_refusal(const PendingJob& pending, const wire::Failure& failure, Time now) = 0;
    // Whether a running job of this name has this rank.
    virtual bool is_rank_taken(const JobName& name, uint16_t rank) = 0;

   protected:
    ~Owner() = default;
  };

  // With no tenants, anyone is admitted. `io` and `owner` must outlive the rendezvous.
  Rendezvous(const std::vector<Tenant>& tenants, ControlIo& io, Owner& owner);

  // A tenant is known by its name. One that goes admits no more ranks, and its jobs run on.
  void set_tenants(const std::vector<Tenant>& tenants);
  // Returns the default tenant for an unknown name.
  const Tenant& tenant_named(const std::string& name) const;

  aggregate::Verdict on_join(const wire::Path& path, const wire::Join& join, Time now);
  void on_abort(const wire::Abort& abort, Time now);
  // Call it about ten times a second.
  void expire(Time now);

  // Returns false if no pending job has this id.
  bool refuse(uint32_t id, const wire::Failure& failure, Time now);
  void drain() { draining_ = true; }
  bool is_draining() const { return draining_; }
  std::vector<JobView> views(Time now) const;
  uint32_t new_job_id() { return next_id_++; }
  // Every job's tenant where none are configured.
  static const Tenant& default_tenant();

 private:
  using PendingJobs = std::map<JobName, PendingJob>;
  struct Request {
    PendingJobs::iterator job;
    Source source;
  };

  const Tenant* tenant_of(const wire::Join& join) const;
  void reject(const wire::Path& path, const wire::Join& join, const wire::Failure& failure);
  bool hand_over(PendingJobs::iterator job, Time now);
  void refuse(PendingJobs::iterator job, const wire::Failure& failure, Time now);
  void forget(PendingJobs::iterator job);
  void forget_request(uint64_t nonce);

  std::map<std::string, Tenant> known_tenants_;  // Jobs point to them, so none is ever erased.
  std::vector<const Tenant*> tenants_;           // Those that are admitted.
  ControlIo& io_;
  Owner& owner_;
  PendingJobs jobs_;
  std::unordered_map<uint64_t, Request> requests_;  // By nonce.
  FairShareLimiter job_limiter_;
  FairShareLimiter request_limiter_;
  uint32_t next_id_ = 1;
  bool draining_ = false;
};

}  // namespace weir::jobs
