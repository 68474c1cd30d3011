// Answers the ranks that join the controller. Packets and time come in, and packets go out.
#pragma once

#include <functional>
#include <mutex>

#include "ctrl/controller/job_resolver.hpp"
#include "ctrl/controller/served_job.hpp"
#include "ctrl/jobs/job_table.hpp"
#include "ctrl/jobs/rendezvous.hpp"
#include "dataplane/base/secret.hpp"

namespace weir::controller {

// Any thread may call.
class RankServer final : private jobs::Rendezvous::Owner, private jobs::ControlIo {
 public:
  // The server calls these with its lock held.
  struct Callbacks {
    std::function<void(const wire::Path&, wire::Bytes datagram)> send;
    std::function<void()> wake_reconciler;
    Log log;
  };

  // The fabric must outlive the server.
  RankServer(const Fabric& fabric, Callbacks callbacks)
      : tenants_(fabric.controller.tenants), callbacks_(std::move(callbacks)), resolver_(fabric) {}

  void receive(const wire::Path& path, wire::Bytes datagram, Time now);
  // Call it about ten times a second.
  void expire(Time now);

  std::vector<JobStatus> jobs(Time now) const;
  // Both are of one moment, so a job that is just forming is in exactly one.
  struct Listing {
    std::vector<JobStatus> formed;
    std::vector<jobs::JobView> forming;
  };
  Listing listing(Time now) const;

  // Takes over a running job that an earlier controller admitted, and returns its id.
  uint32_t adopt(const std::shared_ptr<const JobInfo>& info, Time now);
  // Admits the job if it waits, and tells its ranks of the plan.
  void offer(uint32_t id, std::shared_ptr<const Deployment> deployment, Time now);
  // Refuses or fails the job. Returns false if it is unknown or over.
  bool end(uint32_t id, const wire::Failure& failure, Time now);

 private:
  std::vector<JobStatus> statuses(Time now) const;
  void from_stranger(const wire::Path& path, wire::Bytes datagram, Time now);
  std::string count_refusal(const jobs::Tenant& tenant) const;
  bool take_over(const jobs::PendingJob& pending, Time now);
  uint32_t add_running(const std::shared_ptr<const JobInfo>& info, uint32_t newest_plan, Time now);

  bool on_complete(const jobs::PendingJob& pending, Time now) override;
  void on_refusal(const jobs::PendingJob& pending, const wire::Failure& failure, Time now) override;
  bool is_rank_taken(const jobs::JobName& name, uint16_t rank) override {
    return jobs_.is_rank_taken(name, rank);
  }

  // An adopted job's ranks have no address until they are heard from.
  void send(const wire::Path& path, uint16_t /*lane*/, wire::Bytes datagram) override {
    if (path.remote.port != 0) callbacks_.send(path, datagram);
  }
  uint64_t random() override { return random_secret(); }
  void log(std::string_view line) override { callbacks_.log(line); }

  const std::vector<jobs::Tenant>& tenants_;
  const Callbacks callbacks_;
  const JobResolver resolver_;

  mutable std::mutex mutex_;
  jobs::Rendezvous rendezvous_{tenants_, *this, *this};
  mutable jobs::JobTable<ServedJob> jobs_;  // A reader may be the first to run after a pause.
};

}  // namespace weir::controller
