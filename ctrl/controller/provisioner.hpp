// Plans and installs trees for the jobs that need them, around the trees of the others.
#pragma once

#include "ctrl/controller/managed_jobs.hpp"

namespace weir::controller {

class Provisioner {
 public:
  Provisioner(Context& context, ManagedJobs& jobs) : context_(context), jobs_(jobs) {}

  void provide(const ManagedJobs::Selection& needy);
  // Installs the shapes as the job's next plan, and offers that to its ranks. Otherwise it sets the
  // job's `problem`.
  void deploy(ManagedJob& job, const std::vector<plan::Tree>& shapes, Capacities& free);

 private:
  uint64_t quota_left(const ManagedJob& job) const;
  void report_problem(ManagedJob& job, const std::string& problem);

  Context& context_;
  ManagedJobs& jobs_;
};

}  // namespace weir::controller
