// A rank's part in one tree: its membership at its parent, and a channel for each lane.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nic/protocol/balance/path_estimator.hpp"
#include "nic/protocol/balance/signals.hpp"
#include "nic/protocol/membership/membership.hpp"
#include "nic/protocol/reliability/channel.hpp"

namespace weir::host {

class Tree {
 public:
  Tree(Membership own, uint8_t label, uint32_t share)
      : membership(std::move(own)), label_(label), share_(share) {}

  // Names the tree among those of the job, also across plans.
  uint8_t label() const { return label_; }
  uint32_t planned_share() const { return share_; }

  // Whether the tree can carry chunks, as far as this rank knows.
  bool is_usable(Time now) const {
    return membership.is_ready() && !membership.is_cut_off() && now >= held_down_until_;
  }
  // A channel that has seemed dead for longer than any false alarm on this tree has lasted.
  const Channel* find_dead(Time now);
  // Keeps the tree out of use for a while, which doubles each time in a row.
  void hold_down(Time now);
  uint32_t hold_downs() const { return hold_downs_; }

  // The rank's membership has ended, and later begins again.
  void lose(const wire::Failure& failure, Time now);
  void regain() { loss_.reset(); }
  const std::optional<wire::Failure>& loss() const { return loss_; }

  // The rank must be a member. The chunks are split evenly, and the first goes to lane 0.
  void enqueue(Transfer& transfer, uint32_t first_chunk, uint32_t end_chunk, wire::Epoch epoch,
               Time now);
  void close_channels();

  // For a result that was in flight. `call_start` is from CallClocks.
  void on_result(const wire::Header& header, Duration round_trip, std::optional<Time> call_start,
                 Time now);
  // A result of another epoch shows that the tree was slow, and not dead.
  void on_stale_result(Time now);
  // The tree's cost since the last time that it was taken.
  int32_t take_cost(Balance balance, Time now);
  const Signals& signals() const { return signals_; }

  Membership membership;
  std::vector<Channel> channels;  // Of the current epoch, from its first chunk on.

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
  Time last_result_at_;  // Of a large call.
  std::optional<wire::Failure> loss_;
};

}  // namespace weir::host
