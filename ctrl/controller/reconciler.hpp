// The controller's loop, which keeps the switches' trees in line with the jobs and the fabric.
#pragma once

#include <map>

#include "ctrl/controller/rebalancer.hpp"

namespace weir::controller {

// It has a thread of its own, which may wait for switches and planners while ranks get answers.
class Reconciler {
 public:
  // `options` gives the planners' objective, method and seed. Its progress function may throw.
  Reconciler(RankServer& server, Switches& switches, plan::Options options,
             std::function<Time()> clock, Log log)
      : context_{server, switches, std::move(options), std::move(clock), std::move(log)} {}

  // Adopts the jobs whose trees the switches hold. Call it before the server hears from any rank.
  void recover();
  // Call it several times a second, and when the server asks.
  void step();
  // Any thread may call.
  std::map<uint32_t, ManagedJob> snapshot() const { return jobs_.snapshot(); }

 private:
  Context context_;
  ManagedJobs jobs_{context_};
  Provisioner provisioner_{context_, jobs_};
  Rebalancer rebalancer_{context_, jobs_, provisioner_};
};

}  // namespace weir::controller
