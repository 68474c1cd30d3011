// A rank's part in one tree: its seat at its parent, and a channel for each lane.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nic/protocol/channel.hpp"
#include "nic/protocol/gauge.hpp"
#include "nic/protocol/membership.hpp"

namespace weir::host {

class Tree {
 public:
  Tree(Membership seat, uint8_t label, uint32_t share)
      : membership(std::move(seat)), label_(label), share_(share) {}

  // Names it among the job's trees, also across plans.
  uint8_t label() const { return label_; }
  uint32_t planned_share() const { return share_; }

  // It can carry chunks, as far as this rank knows.
  bool is_usable(Time now) const { return membership.is_ready() && now >= suspect_until_; }
  // Keeps it out of use for a while, and for longer each time in a row.
  void suspect(Time now);
  // Its seat is gone.
  void lose(const wire::Failure& failure, Time now);
  const std::optional<wire::Failure>& loss() const { return loss_; }
  // It has a seat again.
  void regain() { loss_.reset(); }

  // Needs a seat. The chunks are split evenly, and the first goes to lane 0.
  void enqueue(Operation& operation, uint32_t first_chunk, uint32_t end_chunk, uint32_t epoch,
               Time now);

  Membership membership;
  std::vector<Channel> channels;  // Of the current epoch, from its first chunk on.
  Gauge gauge;

 private:
  uint8_t label_;
  uint32_t share_;
  Time suspect_until_;
  Duration suspicion_{};
  std::optional<wire::Failure> loss_;
};

}  // namespace weir::host
