// How a job's ranks agree on shares and plans while its calls go on.
#pragma once

#include <cstdint>
#include <optional>

#include "nic/protocol/call/call_queue.hpp"
#include "nic/protocol/failover/sync.hpp"
#include "nic/protocol/failover/sync_schedule.hpp"
#include "nic/protocol/membership/job_membership.hpp"
#include "nic/protocol/membership/striper.hpp"

namespace weir::host {

// At most one sync is under way. An ordinary one overlaps the calls after it. A barrier starts once
// all earlier results are back, and no call starts before its outcome, which shows that every rank
// holds every result. Only an epoch's start, a new plan and a call too large to copy need one.
class Agreement {
 public:
  enum class Step : uint8_t {
    kGo,       // The next call may start.
    kWait,     // It may not.
    kApplied,  // An outcome has taken effect. Check the trees, and ask again.
    kNoPlan,   // This rank lacks the plan that the others have chosen.
  };

  Agreement(const Settings& settings, JobMembership& job, CallQueue& calls, Striper& striper)
      : settings_(settings), job_(job), trees_(job.trees()), calls_(calls), striper_(striper) {}

  // Starts an epoch's first sync.
  void open_epoch(Tree& tree, wire::Epoch epoch, bool is_failing_over, Time now);
  // The sync's channel must be closed.
  void cancel();

  // An ordinary sync waits for the next call, unless `is_eager`. That saves waking a thread.
  Step advance(wire::Epoch epoch, bool is_eager, Time now);
  // For a call that is about to be handed to the channels.
  void on_call(const Operation& operation);

 private:
  enum class Kind : uint8_t { kOrdinary, kBarrier, kOpening };

  void start(Kind kind, wire::Epoch epoch, Time now);
  uint32_t wanted_spacing() const;
  Step apply(wire::Epoch epoch, Time now);

  const Settings& settings_;
  JobMembership& job_;
  TreeSet& trees_;
  CallQueue& calls_;
  Striper& striper_;

  std::optional<Sync> sync_;
  Kind kind_ = Kind::kOrdinary;
  SyncSchedule schedule_{settings_.sync};
  bool is_due_ = false;  // The last outcome has taken effect, and the next sync goes here.
  bool needs_barrier_ = false;
};

}  // namespace weir::host
