// A rank's membership in its job as a whole: admission, lost trees, new plans, and leaving.
#pragma once

#include <cstdint>
#include <optional>

#include "nic/protocol/membership/plan_fetcher.hpp"
#include "nic/protocol/membership/terms.hpp"
#include "nic/protocol/membership/tree_set.hpp"

namespace weir::host {

class JobMembership {
 public:
  // The settings must outlive it.
  JobMembership(const Settings& settings, Time now)
      : settings_(settings), trees_(settings, now), features_(offered_features(settings)) {}

  // These two return a failure that ends the job. receive() takes control messages.
  std::optional<wire::Failure> receive(wire::Bytes datagram, Time now);
  std::optional<wire::Failure> check(bool has_calls, Time now);
  Time transmit(Link& link, const wire::Progress& own, wire::Epoch epoch, Time now);
  void skip_pause(Duration pause, Time now);

  TreeSet& trees() { return trees_; }
  const TreeSet& trees() const { return trees_; }
  // Whether the controller has admitted the job, or every switch that it still waits for.
  bool is_admitted() const { return phase_ != Phase::kJoining; }
  // A job that every listed switch has admitted needs no sync to agree on its terms.
  bool has_terms() const { return phase_ == Phase::kAgreed; }
  // The proposal stays the same from the first call on, so that all syncs have one outcome.
  const Terms& propose_terms();
  void agree(const Terms& terms);
  uint32_t chunk_bytes() const { return terms_.chunk_bytes; }
  wire::Features features() const { return features_; }
  bool has_controller() const { return controller_.has_value(); }
  bool can_fail_over() const {
    return has_controller() || settings_.trees.size() > 1 || (is_admitted() && has_roster());
  }
  // Whether the ranks exchange a roster. It stays as it is once the job is admitted.
  bool has_roster() const {
    return is_admitted() ? has_roster_ : (features_ & wire::kRankTrees) != 0;
  }
  // Begins to join the aggregators of the roster's roots.
  void join_ranks(const Roster& roster, Time now);
  // For when no switch, or no rendezvous, is of use any more.
  void lose_switches(const wire::Failure& failure, Time now);
  // The whole job's progress, as a switch last reported it.
  const wire::Progress& progress() const { return progress_; }

  // Leaves once every rank has finished this many calls, or the job has ended, or after the
  // timeout.
  void leave(uint32_t calls_finished, Time now);
  void abort(const wire::Failure& failure, Time now);
  void close();
  bool is_ending() const { return is_ending_; }
  bool is_closed() const;

 private:
  enum class Phase : uint8_t { kJoining, kAdmitted, kProposed, kAgreed };

  template <typename Visit>
  void for_each_membership(Visit visit);
  std::optional<wire::Failure> receive(Tree& tree, wire::Bytes datagram, Time now);
  std::optional<wire::Failure> on_page(const wire::PlanPage& page, Time now);
  std::optional<wire::Failure> on_failure(Tree& tree, const wire::Failure& failure, Time now);
  void regain_if_established(Tree& tree);
  void on_refusal(uint64_t secret, Time now);
  void admit_if_complete(Time now);
  std::optional<wire::Failure> check_trees(bool has_calls, Time now);
  bool may_yet_answer(const Tree& tree, Time now) const;
  void rejoin(Time now);

  const Settings& settings_;
  TreeSet trees_;
  std::optional<Membership> controller_;
  PlanFetcher fetcher_;

  Phase phase_ = Phase::kJoining;
  Terms terms_;
  wire::Features features_;
  bool has_roster_ = false;
  uint32_t lease_ms_ = 0;  // The longest that a switch has granted.
  wire::Progress progress_;
  Time first_admitted_at_ = kNever;
  Time had_trees_at_;  // When one last worked.
  Time rejoin_at_;
  Time leaving_since_ = kNever;
  bool has_heard_farewell_ = false;  // A rank has left, so no later call or sync can finish.
  bool is_ending_ = false;
};

}  // namespace weir::host
