// A job as its ranks see it at the controller: their heartbeats, and the plans that they fetch.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "ctrl/controller/deployment.hpp"
#include "ctrl/jobs/job.hpp"

namespace weir::controller {

// No job has had so many plans. A rank that claimed more would make the next number wrap.
inline constexpr uint32_t kPlanLimit = INT32_MAX;

// A snapshot of a job for other threads.
struct JobStatus {
  using State = jobs::Job::State;

  uint32_t id = 0;
  std::shared_ptr<const JobInfo> job;
  State state = State::kWaiting;
  Time since;  // When it entered that state.
  std::string failure;
  bool was_given_up = false;  // It has failed only for its silence, and may still be running.

  // The rest covers the ranks that have not left.
  uint32_t oldest_plan = 0;
  uint32_t newest_plan = 0;
  uint32_t lost_trees = 0;  // In the plan on offer.
  Duration lost_for{};
  std::string expired_lease;   // Describes a rank that has been silent for a lease, if any has.
  bool has_all_ranks = false;  // No rank has left or is silent, so new trees could form.
  bool has_no_ranks = false;   // Every rank has left or is silent.
};

class ServedJob final : public jobs::Job {
 public:
  ServedJob(jobs::Job job, std::shared_ptr<const JobInfo> info)
      : Job(std::move(job)), info_(std::move(info)) {}

  bool was_given_up() const { return failure().is_of_tree; }

  // Starts the job without telling its ranks, which an earlier controller has admitted.
  // They may have heard of plans up to `newest_plan`.
  void resume(uint32_t newest_plan, Time now) {
    earlier_plan_ = newest_plan;
    start(info_->params, kLease, now);
  }
  // Admits the ranks if they wait, and tells them of the plan.
  void offer(std::shared_ptr<const Deployment> deployment, Time now);
  void fail(const wire::Failure& failure, Time now) override;
  // Returns true if the rank reports that it has lost a further tree.
  bool receive(jobs::Membership& rank, wire::Bytes datagram, Time now);
  JobStatus status(Time now) const;

 private:
  // What a rank's heartbeats say.
  struct Report {
    uint32_t plan = 0;
    uint32_t lost_trees = 0;
    Time lost_since;
  };

  uint32_t offered() const { return plans_.empty() ? 0 : plans_.rbegin()->first; }
  void answer_join(const jobs::Membership& rank) const;
  bool on_heartbeat(jobs::Membership& rank, const wire::Heartbeat& heartbeat, Time now);
  void send_page(const jobs::Membership& rank, const wire::PlanPage& request) const;

  std::shared_ptr<const JobInfo> info_;
  uint32_t earlier_plan_ = 0;
  std::vector<Report> reports_ = std::vector<Report>(children().size());
  std::map<uint32_t, std::shared_ptr<const Deployment>> plans_;  // By version.
};

}  // namespace weir::controller
