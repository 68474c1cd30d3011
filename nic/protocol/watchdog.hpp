// Ends a job whose calls make no progress, with an error that names the true cause.
#pragma once

#include <optional>

#include "nic/protocol/call/call_queue.hpp"
#include "nic/protocol/failover/epoch_manager.hpp"
#include "nic/protocol/membership/job_membership.hpp"
#include "nic/protocol/reliability/stall.hpp"

namespace weir::host {

class Watchdog {
 public:
  Watchdog(const Settings& settings, const JobMembership& job, const CallQueue& calls,
           const EpochManager& epochs)
      : settings_(settings), job_(job), calls_(calls), epochs_(epochs) {}

  std::optional<wire::Failure> check(Time now) const;
  // When the oldest unfinished call times out.
  Time deadline(Time now) const;
  // Adds a fault on this rank's own path to a failure that blames another rank.
  wire::Failure with_own_symptom(wire::Failure failure) const;

 private:
  std::optional<Symptom> symptom() const;
  wire::Failure explain_timeout(Time now) const;
  Duration timeout() const;
  StallContext context() const;

  const Settings& settings_;
  const JobMembership& job_;
  const CallQueue& calls_;
  const EpochManager& epochs_;
};

}  // namespace weir::host
