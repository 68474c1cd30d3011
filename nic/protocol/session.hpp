// One rank's part in one job. Packets and time in, packets and deadlines out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "dataplane/base/pause.hpp"
#include "nic/protocol/call/call_queue.hpp"
#include "nic/protocol/failover/epoch_manager.hpp"
#include "nic/protocol/failover/replay_meter.hpp"
#include "nic/protocol/membership/job_membership.hpp"
#include "nic/protocol/membership/striper.hpp"
#include "nic/protocol/opening.hpp"
#include "nic/protocol/quorum/proxy_calls.hpp"
#include "nic/protocol/quorum/rounds.hpp"
#include "nic/protocol/watchdog.hpp"

namespace weir::host {

// It is short enough for a string to hold without allocating.
inline constexpr std::string_view kOutOfMemory = "out of memory";

// The session owns the parts of the protocol, routes each packet to one, and runs them in order.
class Session {
 public:
  struct Latenesses {
    wire::Lateness own;
    wire::Lateness latest;  // Of all the job's ranks.
  };

  Session(Settings settings, Time now);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  void receive(std::span<const Arrival> burst, Time now);
  void receive(wire::Bytes datagram, bool is_marked, Time now) {
    const Arrival arrival{.bytes = datagram, .is_marked = is_marked};
    receive({&arrival, 1}, now);
  }
  // Call it after anything else here, when a remote group has urgent news, and by the time that it
  // returns.
  Time transmit(Link& link, Time now);

  // The session must have joined, and must not have failed or begun to leave. The call is done once
  // calls_finished() reaches the number returned.
  uint64_t submit(Operation operation, Time now);
  // Leaves the job once the calls in flight are done.
  void leave() { is_leaving_ = true; }
  // Ends the job on every rank. From here on the callers' buffers are not touched.
  void fail(const wire::Failure& failure, Time now);
  // Like fail(), for this rank's own reasons, and it works without memory. After an exception from
  // any other function here, or on a remote group's thread, the next call must be to this one.
  void abort(std::string_view reason, Time now) noexcept;
  // For when no switch can be reached any more. Unless ranks' trees take over, it is like fail(),
  // and the session closes at once.
  void lose_switches(const wire::Failure& failure, Time now);

  bool has_joined() const { return epochs_.has_joined() && opening_.is_done(); }
  bool has_failed() const { return failure_.cause != wire::Cause::kNone; }
  // The session has left or failed, and has nothing more to tell any switch.
  bool is_closed() const { return job_.is_closed(); }
  // Chunks are in flight, perhaps only for the sake of other ranks.
  bool is_busy() const { return job_.trees().is_busy(); }
  // How long results may lie unread at no cost.
  Duration slack() const { return job_.trees().groups.own().slack(); }
  // The session should be driven often between calls too, since one may start without its caller.
  bool is_listening() const { return rounds_.may_skip_ranks() && !is_leaving_ && !has_failed(); }
  const wire::Failure& failure() const { return failure_; }
  uint64_t calls_finished() const {
    const uint64_t all = std::min(calls_.finished(), proxies_.first_unserved());
    return all - std::min<uint64_t>(all, opening_.call_count());
  }
  Latenesses latenesses() const;
  const Settings& settings() const { return settings_; }
  uint32_t chunk_bytes() const { return job_.chunk_bytes(); }
  // The trees in use and their shares, once the session has joined.
  const Plan& plan() const { return *job_.trees().current(); }
  const TreeSet& trees() const { return job_.trees(); }
  const Striper& striper() const { return striper_; }
  const std::vector<uint32_t>& shares() const { return striper_.plan_shares(); }
  // Empty in a job with no ranks' trees.
  const Roster& roster() const { return opening_.roster(); }
  uint32_t failovers() const { return epochs_.failovers(); }

 private:
  void skip_pause(Time now);
  void read_report(Time now);
  void on_other(wire::Bytes datagram, Time now);
  void on_data(const wire::Header& header, wire::Bytes body, Time now);
  void note_admission(Time now);
  void advance(Time now);
  void open(Time now);
  void fail_if(const std::optional<wire::Failure>& failure, Time now) {
    if (failure) fail(*failure, now);
  }

  const Settings settings_;
  JobMembership job_;
  CallQueue calls_{settings_.rank, settings_.world};
  Striper striper_{job_.trees(), settings_};
  Residuals residuals_;
  QuorumRounds rounds_{settings_.rank, settings_.world, striper_, residuals_};
  ProxyCalls proxies_{settings_.rank, settings_.world, calls_, rounds_, residuals_};
  EpochManager epochs_{settings_, job_, calls_, striper_, rounds_};
  Opening opening_{settings_, job_, calls_, striper_};
  Watchdog watchdog_{settings_, job_, calls_, epochs_};

  ReplayMeter replays_;
  PauseDetector pauses_{2 * wire::kHeartbeatInterval};
  uint64_t calls_made_ = 0;
  bool is_admitted_ = false;
  bool is_leaving_ = false;
  wire::Failure failure_;
  Time failed_at_;
};

}  // namespace weir::host
