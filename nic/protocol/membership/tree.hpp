// A rank's part in one tree: its membership at its parent, and a channel for each lane.
#pragma once

#include <cstdint>
#include <optional>

#include "nic/protocol/balance/pace_meter.hpp"
#include "nic/protocol/balance/path_estimator.hpp"
#include "nic/protocol/balance/signals.hpp"
#include "nic/protocol/membership/membership.hpp"
#include "nic/protocol/membership/tree_channels.hpp"

namespace weir::host {

class Tree {
 public:
  Tree(Membership own, Groups& groups, uint8_t label, uint32_t share)
      : membership(std::move(own)), channels(groups), label_(label), share_(share) {}

  // Names the tree among those of the job, also across plans.
  uint8_t label() const { return label_; }
  bool is_rank_tree() const { return membership.role() == Role::kRank; }
  uint32_t planned_share() const { return share_; }

  // Whether the tree can carry chunks, as far as this rank knows.
  bool is_usable(Time now) const {
    return membership.is_ready() && !membership.is_cut_off() && now >= held_down_until_;
  }
  // Whether a channel has seemed dead for longer than any false alarm on this tree has lasted.
  bool is_dead(Time now);
  // Keeps the tree out of use for a while, which doubles each time in a row.
  void hold_down(Time now);
  uint32_t hold_downs() const { return hold_downs_; }

  // The rank's membership has ended, and later begins again.
  void lose(const wire::Failure& failure, Time now);
  void regain() { loss_.reset(); }
  const std::optional<wire::Failure>& loss() const { return loss_; }

  // The rank must be a member.
  void enqueue(const Chunks& chunks, wire::Epoch epoch, Time now);
  void close_channels();
  // Whether the tree was lost with chunks in flight, since the channels were last closed.
  bool has_lost_chunks() const { return has_lost_chunks_; }

  // `call_start` is from CallClocks.
  void on_results(const Report::Run& run, std::optional<Time> call_start);
  // A result of another epoch shows that the tree was slow, and not dead.
  void on_stale_result(Time now);
  // The tree's cost since the last time that it was taken.
  int32_t take_cost(Balance balance, Time now);
  const Signals& signals() const { return signals_; }
  // About how many chunks its lanes' congestion windows allow.
  uint32_t window() const { return lane_window_ * membership.admit().params.lanes; }
  // Of the callers' buffers, in all.
  uint64_t bytes() const { return bytes_; }

  Membership membership;
  TreeChannels channels;
  PaceMeter pace;

 private:
  void on_false_alarm(Time doubted_since, Time now);

  uint8_t label_;
  uint32_t share_;
  Time held_down_until_;
  Duration hold_down_time_{};
  uint32_t hold_downs_ = 0;
  Time doubted_since_ = kNever;
  Time last_epochs_doubt_ = kNever;
  Duration extra_grace_{};
  Time extra_grace_until_;
  PathEstimator estimator_;
  Signals signals_;
  uint64_t bytes_ = 0;
  uint32_t lane_window_ = 0;
  Time last_result_at_;  // Of a large call.
  std::optional<wire::Failure> loss_;
  bool has_lost_chunks_ = false;
};

}  // namespace weir::host
