// The root's decision on a quorum round: when it closes, and which ranks are absent.
#pragma once

#include <cstdint>

#include "dataplane/aggregate/quorum_estimator.hpp"
#include "dataplane/aggregate/slot.hpp"
#include "dataplane/aggregate/tree_spec.hpp"

namespace weir::aggregate {

// Ranks enter a round only after the one before has closed, so one round is open at a time. Each
// `request` is a QuorumRound and an absent bitmap.
class QuorumRoot {
 public:
  explicit QuorumRoot(const TreeSpec& tree) : tree_(tree), estimator_(tree.world()) {}

  void open(Slot& round, wire::Bytes request);
  // For a member's first request in an open round.
  void on_arrival(const Slot& round, uint16_t member, wire::Bytes request, Time now);
  bool should_close(const Slot& round, const wire::Header& header) const;
  // Writes the outcome into the slot's buffer, and closes the slot.
  void close(Slot& round, const wire::Header& header, wire::Bytes request, Time now);

 private:
  const TreeSpec& tree_;
  QuorumEstimator estimator_;
  // The member that completed the quorum times the grace, so the lane needs no timer.
  uint16_t timer_owner_ = wire::kEveryRank;
};

}  // namespace weir::aggregate
