// The plans that each job has on the switches, and which jobs need new ones.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "ctrl/controller/fault_log.hpp"
#include "ctrl/controller/rank_server.hpp"
#include "ctrl/controller/recovery.hpp"
#include "ctrl/plan/planner.hpp"

namespace weir::controller {

// Jobs often come and go together, so a review of all plans waits this long after one does.
inline constexpr Duration kJobsSettle = std::chrono::seconds(1);

// What the parts of the reconciler share. Only its thread uses this.
struct Context {
  RankServer& server;
  Switches& switches;
  const plan::Options options;
  const std::function<Time()> clock;
  const Log log;
  FabricState fabric = switches.state();
  bool is_fabric_stale = true;  // We have changed the switches since they were last asked.
  RootScanner roots;
};

struct ManagedJob {
  const Deployment& newest() const { return *plans.back(); }
  // Its ranks have lost trees, and no switch sees why.
  bool has_unexplained_loss(const FabricState& fabric) const {
    return status.lost_trees != 0 && !plans.empty() && newest().damage(fabric).empty();
  }
  // A firewall between its ranks would be such a loss.
  bool may_use_ranks(const FabricState& fabric) const {
    return !info->aggregator_ports.empty() && unexplained_repairs == 0 &&
           !has_unexplained_loss(fabric);
  }

  std::shared_ptr<const JobInfo> info;
  JobStatus status;
  std::deque<std::shared_ptr<const Deployment>> plans;  // On the switches, oldest first.
  std::vector<plan::Tree> rated;  // The newest plan's trees, at their rates among today's jobs.
  uint32_t version = 0;           // The highest plan version that ranks may have heard of.
  std::string need;               // Why the job is to get new trees now, if it is.
  std::string problem;            // Why it lacks the new trees that it needs.
  Time retry_at;
  Time deployed_at;
  uint32_t unexplained_repairs = 0;  // The ranks had lost trees, and no switch saw a fault.
  bool forgoes_standby = false;      // Its newest plan lacks a standby tree that it cannot have.
};

class ManagedJobs {
 public:
  using Selection = std::vector<ManagedJob*>;

  explicit ManagedJobs(Context& context) : context_(context) {}

  const std::map<uint32_t, ManagedJob>& all() const { return jobs_; }
  // The jobs by id, as last published. Only this may be called from other threads.
  std::map<uint32_t, ManagedJob> snapshot() const;
  void publish();
  // Publishes the job first, so that no rank runs on a plan that the API has yet to show.
  void offer_newest_plan(const ManagedJob& job);

  // Updates the context's fabric state, and logs the faults that have come and gone.
  void refresh_fabric(bool asks_switches);
  bool has_fabric_faults() const { return !faults_.empty(); }
  // Takes over the jobs whose trees an earlier controller has left on the switches.
  void adopt_unknown();
  // Catches up with the rank server, and starts to drain the plans that ranks no longer use.
  void update();
  void remove_drained(bool at_once);

  // Sets each job's `need`, and returns the jobs that have one.
  Selection find_needy();
  // The jobs whose trees carry traffic on `fabric`, and will go on doing so.
  Selection find_healthy(const FabricState& fabric);
  // The fabric without the switches that one of these jobs cannot use.
  FabricState fabric_for(const Selection& jobs) const;

  // Schedules a review of all plans, unless one is scheduled.
  void review_after(Duration delay);
  // Returns true once for each review that is due.
  bool take_due_review();

 private:
  struct DrainingPlan {
    std::shared_ptr<const Deployment> deployment;
    Time remove_at;
  };

  void update(ManagedJob& job);
  void end_if_gone(ManagedJob& job);
  void drain(ManagedJob& job, size_t index);
  std::string need_of(const ManagedJob& job) const;

  Context& context_;
  const FabricState& fabric_ = context_.fabric;
  std::map<uint32_t, ManagedJob> jobs_;  // By id.
  std::vector<DrainingPlan> draining_;
  std::vector<std::string> faults_;
  FaultLog fault_log_;
  Time review_at_ = kNever;

  mutable std::mutex mutex_;
  std::map<uint32_t, ManagedJob> snapshot_;
};

}  // namespace weir::controller
