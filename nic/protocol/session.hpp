// One rank's part in one job. Packets and time in, packets and deadlines out.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "nic/protocol/balance/balancer.hpp"
#include "nic/protocol/balance/split.hpp"
#include "nic/protocol/failover/call_queue.hpp"
#include "nic/protocol/failover/sync.hpp"
#include "nic/protocol/membership/tree_set.hpp"
#include "nic/protocol/quorum/quorum_client.hpp"

namespace weir::host {

// A job that can fail over runs in epochs. A rank that finds a tree dead starts the next one, which
// fences all that was in flight, and names the tree on which the ranks meet for its opening ballot.
// They then play the unfinished calls again on the trees that work for all of them. A rank that
// holds a result sends that in place of its input, so no result is ever computed twice.
class Session {
 public:
  struct Latenesses {
    wire::Lateness own;
    wire::Lateness latest;  // Of all the job's ranks.
  };

  Session(Settings settings, Time now);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // `marked` is whether the datagram came with ECN's congestion mark.
  void receive(wire::Bytes datagram, bool marked, Time now);
  // Call it after anything else here, and again by the time that it returns.
  Time transmit(Link& link, Time now);

  // For a session that has joined, and has not failed or begun to leave. It fills in the call's
  // number and chunk size. The call is done once calls_finished() reaches the number returned.
  uint64_t submit(Operation operation, Time now);
  // Leaves the job once the calls in flight are done.
  void leave() { leaving_ = true; }
  // Ends the job on every rank. From here on the callers' buffers are not touched.
  void fail(const wire::Failure& failure, Time now);
  // The same when no switch can be told any more. It is closed at once.
  void abandon(const wire::Failure& failure, Time now);

  bool has_joined() const { return has_joined_; }
  bool has_failed() const { return failure_.cause != wire::Cause::kNone; }
  // It has left or failed, and has nothing more to tell any switch.
  bool is_closed() const { return forest_.is_closed(); }
  // It has chunks in flight, which may be for other ranks' sake alone.
  bool is_busy() const { return is_busy_; }
  // Between calls, it wants to be driven often, since one may start without its caller.
  bool is_listening() const { return quorums_.is_lenient() && !leaving_ && !has_failed(); }
  const wire::Failure& failure() const { return failure_; }
  uint64_t calls_finished() const { return std::min(backlog_.finished(), served_); }
  Latenesses latenesses() const;
  const Settings& settings() const { return settings_; }
  uint32_t chunk_bytes() const { return forest_.chunk_bytes(); }
  // The trees in use and their shares, once it has joined.
  const Plan& plan() const { return *forest_.current(); }
  const std::vector<uint32_t>& shares() const { return balancer_.shares(); }
  // How many epochs have been tried since it joined.
  uint32_t failovers() const { return has_joined_ ? (epoch_ >> 8) - (first_epoch_ >> 8) : 0; }

 private:
  void on_admission();
  void add_to_backlog(Operation operation, Time now);
  void advance(Time now);
  void start(Operation& operation, Time now);
  Time transmit_chunks(Link& link, Time now);
  void check_deadlines(Time now);
  std::optional<Symptom> symptom() const;
  Time give_up_at(Time now) const;
  StallContext stall_context() const;
  wire::Failure explain_timeout(Time now) const;
  wire::Failure with_own_symptom(wire::Failure failure) const;

  // Epochs and ballots: session_epochs.cpp.
  void watch_trees(Time now);
  bool has_its_seats() const;
  void fence(Time now);
  void fence_and_pause(Time now);
  void enter_epoch(uint32_t epoch, Time now);
  void vote(Tree& tree, uint32_t call_number, Time now);
  void count_votes(Time now);
  void reset_shares();

  // Quorums: session_quorum.cpp.
  void serve_caller(Time now);
  void take_roll(Operation& operation, Time now);
  void end_roll(Time now);
  void on_notice(const wire::Header& header, wire::Bytes outcome, Time now);
  Time listen(Link& link, Time now);

  const Settings settings_;
  Forest forest_;
  Backlog backlog_;
  Balancer balancer_;
  CallClocks clocks_;
  std::vector<Stretch> stretches_;

  uint32_t epoch_ = 0;  // A count of tries, then the label of the tree on which it opens.
  uint32_t first_epoch_ = 0;
  bool is_open_ = false;
  Time reopen_at_;
  Duration opening_patience_{};
  std::optional<Ballot> ballot_;
  std::optional<Symptom> last_symptom_;

  std::deque<Operation> made_;  // The caller's calls that wait behind a stand-in.
  uint64_t served_ = 0;         // How many came before those.
  Quorums quorums_;
  Operation* rolling_ = nullptr;  // No later call starts until its roll is back.
  Time rolled_at_;
  Time probed_at_;

  Time progress_at_;
  bool has_joined_ = false;
  bool is_busy_ = false;
  bool leaving_ = false;
  wire::Failure failure_;
};

}  // namespace weir::host
