// Decides which jobs a switch takes: those whose ranks join it, and those that a controller
// installs.
#pragma once

#include "ctrl/jobs/job_table.hpp"
#include "ctrl/jobs/local_job.hpp"
#include "ctrl/jobs/rendezvous.hpp"

namespace weir::jobs {

class Admission final : private Rendezvous::Owner {
 public:
  Admission(uint16_t lanes, LocalJob::Context& context, JobTable<LocalJob>& jobs)
      : lanes_(lanes), context_(context), jobs_(jobs) {}

  Rendezvous& rendezvous() { return rendezvous_; }
  const Rendezvous& rendezvous() const { return rendezvous_; }
  // See Registry::install().
  Installed install(const Installation& installation, Time now);

 private:
  bool on_complete(const PendingJob& pending, Time now) override;
  void on_refusal(const PendingJob& pending, const wire::Failure& failure, Time now) override;
  bool is_rank_taken(const JobName& name, uint16_t rank) override {
    return jobs_.is_rank_taken(name, rank);
  }

  // These three say why the job does not fit, or nothing.
  std::string add_ranks(const PendingJob& pending, aggregate::TreeSpec& spec) const;
  std::string lease_refusal(const wire::TreeParams& params) const;
  std::string count_refusal(const Tenant& tenant) const;
  std::string reserve(const Tenant& tenant, aggregate::TreeSpec& spec);

  const uint16_t lanes_;
  LocalJob::Context& context_;
  JobTable<LocalJob>& jobs_;
  Rendezvous rendezvous_{context_.policy.tenants, context_.environment, *this};
};

}  // namespace weir::jobs
