// The two calls with which a job that has ranks' trees starts.
#pragma once

#include <cstdint>
#include <optional>

#include "nic/protocol/call/call_queue.hpp"
#include "nic/protocol/membership/job_membership.hpp"
#include "nic/protocol/membership/striper.hpp"

namespace weir::host {

// The first gives every rank the roster, over the switches or the rendezvous. Each rank then joins
// the roots' aggregators, and makes the second, whose barrier takes the trees that have formed into
// use. Both are ordinary calls, so they survive whatever the user's do.
class Opening {
 public:
  Opening(const Settings& settings, JobMembership& job, CallQueue& calls, Striper& striper)
      : settings_(settings), job_(job), calls_(calls), striper_(striper) {}

  uint32_t call_count() const { return job_.has_roster() ? 2 : 0; }
  bool is_done() const { return phase_ == Phase::kDone || !job_.has_roster(); }
  // Empty until it has been exchanged.
  const Roster& roster() const { return roster_; }

  // Call it once the job may make calls. True if it has submitted one.
  bool advance(Time now);
  // A job with no switch cannot start without all its ranks' trees.
  std::optional<wire::Failure> check(Time now) const;

 private:
  enum class Phase : uint8_t { kNew, kExchanging, kForming, kAgreeing, kDone };

  void exchange(Time now);
  bool has_formed(Time now) const;
  void leave_rendezvous_if_idle(Time now);

  const Settings& settings_;
  JobMembership& job_;
  CallQueue& calls_;
  Striper& striper_;
  Phase phase_ = Phase::kNew;
  bool is_at_rendezvous_ = !settings_.has_switches();
  Roster roster_;
  Time forming_since_;
};

}  // namespace weir::host
