// A rank's membership in its job as a whole: admission, lost trees, new plans, and leaving.
#pragma once

#include <cstdint>
#include <optional>

#include "nic/protocol/membership/plan_fetcher.hpp"
#include "nic/protocol/membership/tree_set.hpp"

namespace weir::host {

class JobMembership {
 public:
  // The settings must outlive it.
  JobMembership(const Settings& settings, Time now) : settings_(settings), trees_(settings, now) {}

  // These two return a failure that ends the job. receive() takes control messages.
  std::optional<wire::Failure> receive(wire::Bytes datagram, Time now);
  std::optional<wire::Failure> check(Time now);
  Time transmit(Link& link, const wire::Progress& own, Time now);

  TreeSet& trees() { return trees_; }
  const TreeSet& trees() const { return trees_; }
  // Whether every switch, or the controller, has admitted the job.
  bool is_admitted() const { return chunk_bytes_ != 0; }
  uint32_t chunk_bytes() const { return chunk_bytes_; }
  wire::Features features() const { return features_; }
  bool has_controller() const { return controller_.has_value(); }
  bool can_fail_over() const { return has_controller() || settings_.trees.size() > 1; }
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
  template <typename Visit>
  void for_each_membership(Visit visit);
  std::optional<wire::Failure> receive(Tree& tree, wire::Bytes datagram, Time now);
  std::optional<wire::Failure> on_page(const wire::PlanPage& page, Time now);
  std::optional<wire::Failure> on_failure(Tree& tree, const wire::Failure& failure, Time now);
  void regain_if_established(Tree& tree);
  void admit_if_complete();
  void rejoin(Time now);

  const Settings& settings_;
  TreeSet trees_;
  std::optional<Membership> controller_;
  PlanFetcher fetcher_;

  uint32_t chunk_bytes_ = 0;
  wire::Features features_ = wire::kAllFeatures;
  uint64_t run_ = 0;
  wire::Progress progress_;
  Time had_trees_at_;
  Time rejoin_at_;
  Time leaving_since_ = kNever;
  bool is_ending_ = false;
};

}  // namespace weir::host
