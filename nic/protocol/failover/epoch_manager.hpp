// A job's epochs: how its ranks fail over.
#pragma once

#include <cstdint>
#include <optional>

#include "nic/protocol/call/call_queue.hpp"
#include "nic/protocol/failover/agreement.hpp"
#include "nic/protocol/membership/job_membership.hpp"
#include "nic/protocol/membership/striper.hpp"
#include "nic/protocol/quorum/rounds.hpp"

namespace weir::host {

// A rank that finds a tree dead starts the next epoch. That fences all that was in flight, and
// names the recovery tree, which carries the epoch's first sync. The ranks then replay the
// unfinished calls on the trees that work for all of them.
class EpochManager {
 public:
  enum class State : uint8_t {
    kJoining,     // The job is not admitted, or has not agreed on its terms and first plan.
    kRunning,     // Calls may start.
    kRecovering,  // The last epoch is fenced, and the next one's first sync is not done.
  };

  EpochManager(const Settings& settings, JobMembership& job, CallQueue& calls, Striper& striper,
               QuorumRounds& rounds);

  bool has_joined() const { return state_ != State::kJoining; }
  bool is_running() const { return state_ == State::kRunning; }
  wire::Epoch epoch() const { return epoch_; }
  // How many epochs have been tried since the job first ran.
  uint32_t failovers() const { return has_joined() ? epoch_.attempt - first_attempt_ : 0; }
  // The symptom of the channel that caused a failover, until the job has recovered and synced.
  const std::optional<Symptom>& failover_symptom() const { return failover_symptom_; }

  void on_admission();
  // Another rank has started this epoch.
  void on_higher_epoch(wire::Epoch epoch, Time now);
  // Fences the epoch if a tree is dead, and tries the next one when that is due.
  std::optional<wire::Failure> watch(Time now);

  // Applies a sync's outcome and starts the next sync, where those are due. Says whether a call may
  // start.
  bool advance(Time now);
  // For a call that is about to be handed to the channels.
  void on_call(const Operation& operation) {
    if (job_.can_fail_over()) agreement_.on_call(operation);
  }

 private:
  bool lacks_first_plan(Time now) const;
  bool has_all_memberships(bool of_ranks_too) const;
  void fence(Time retry_at);
  void enter(wire::Epoch epoch, Time now);
  void on_outcome(Time now);

  const Settings& settings_;
  JobMembership& job_;
  TreeSet& trees_;
  CallQueue& calls_;
  Striper& striper_;
  QuorumRounds& rounds_;
  Agreement agreement_;

  State state_ = State::kJoining;
  wire::Epoch epoch_;
  uint16_t first_attempt_ = 0;
  Time retry_at_;
  Duration recovery_timeout_{};
  std::optional<Symptom> failover_symptom_;
};

}  // namespace weir::host
