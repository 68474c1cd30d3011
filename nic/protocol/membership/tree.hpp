// A rank's part in one tree: its seat at its parent, and a channel for each lane.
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
  Tree(Membership seat, uint8_t label, uint32_t share)
      : membership(std::move(seat)), label_(label), share_(share) {}

  // Names it among the job's trees, also across plans.
  uint8_t label() const { return label_; }
  uint32_t planned_share() const { return share_; }

  // It can carry chunks, as far as this rank knows.
  bool is_usable(Time now) const {
    return membership.is_ready() && !membership.is_cut_off() && now >= suspect_until_;
  }
  // A channel that has seemed dead for longer than any queue on this tree has explained.
  const Channel* find_dead(Time now);
  // Keeps it out of use for a while, and for longer each time in a row.
  void suspect(Time now);
  // How often this rank has done that.
  uint32_t suspicions() const { return suspicions_; }
  // Its seat is gone.
  void lose(const wire::Failure& failure, Time now);
  const std::optional<wire::Failure>& loss() const { return loss_; }
  // It has a seat again.
  void regain() { loss_.reset(); }

  // Needs a seat. The chunks are split evenly, and the first goes to lane 0.
  void enqueue(Operation& operation, uint32_t first_chunk, uint32_t end_chunk, uint32_t epoch,
               Time now);
  void close_channels();

  // For a result that was in flight. `call_start` is from CallClocks.
  void on_result(const wire::Header& header, bool marked, Duration round_trip,
                 std::optional<Time> call_start, Time now);
  // For one of another epoch.
  void on_stale_result(Time now);
  // On what it has carried since the last vote.
  int32_t vote(Balance balance, Time now);
  const Signals& signals() const { return signals_; }

  Membership membership;
  std::vector<Channel> channels;  // Of the current epoch, from its first chunk on.

 private:
  void learn_patience(Time doubted_since, Time now);

  uint8_t label_;
  uint32_t share_;
  Time suspect_until_;
  Duration suspicion_{};
  uint32_t suspicions_ = 0;
  Time doubted_since_ = kNever;
  Time last_epochs_doubt_ = kNever;
  Duration learnt_grace_{};
  Time learnt_until_;
  Gauge gauge_;
  Signals signals_;
  Time last_result_at_;  // Of a large call.
  std::optional<wire::Failure> loss_;
};

}  // namespace weir::host
