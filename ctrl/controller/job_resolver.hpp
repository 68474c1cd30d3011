// Matches a job's join requests with the fabric file's hosts and jobs.
#pragma once

#include <map>

#include "ctrl/controller/job_info.hpp"
#include "ctrl/jobs/pending_job.hpp"

namespace weir::controller {

class JobResolver {
 public:
  // The fabric must outlive the resolver. Throws config::Error if two hosts share an address.
  explicit JobResolver(const Fabric& fabric);

  // Completes `job` from the requests. Says why the controller cannot take it, or nothing.
  std::string resolve(const jobs::PendingJob& pending, JobInfo& job) const;

 private:
  const Fabric& fabric_;
  std::map<wire::Ipv4, NodeId> hosts_;
};

}  // namespace weir::controller
