// A rank's side of quorum rounds, which decide who takes part in each call with a quorum.
#pragma once

#include <cstdint>
#include <vector>

#include "nic/protocol/call/quorum_call.hpp"
#include "nic/protocol/membership/striper.hpp"
#include "nic/protocol/quorum/residuals.hpp"

namespace weir::host {

// Every rank sees the same outcomes in the same order, and so chooses the same next quorum.
class QuorumRounds {
 public:
  QuorumRounds(uint16_t rank, uint16_t world, Striper& striper, Residuals& residuals)
      : rank_(rank), world_(world), striper_(striper), residuals_(residuals) {}

  // Starts a call with a quorum, in each epoch. No later call may start while its round is open.
  void start(Transfer& transfer, wire::Epoch epoch, Time now);
  bool is_open() const { return open_ != nullptr; }
  // Starts the call's chunks, once the outcome has come.
  void finish_if_done(wire::Epoch epoch, Time now);
  void cancel() { open_ = nullptr; }
  void on_new_epoch() {
    cancel();
    is_replaying_ = true;
  }

  // The next round tells the root by how much this rank missed earlier calls.
  void add_lateness(Duration late) { unreported_lateness_ += late; }

  // Whether the next call is likely to go on without a rank that is late.
  bool may_skip_ranks() const { return may_skip_ranks_; }
  // Between calls, probes the root in case a notice was lost. Returns when to look again.
  Time listen(Time idle_since, Time now);

 private:
  bool needs_everyone(const QuorumCall& call) const { return call.result.needed == world_; }
  void choose_quorum(QuorumCall& call);
  void decide(Transfer& transfer);
  void add_residual(Operation& operation);

  const uint16_t rank_;
  const uint16_t world_;
  Striper& striper_;
  Residuals& residuals_;

  Transfer* open_ = nullptr;
  // Some rank may hold a round's outcome from an earlier epoch, and that outcome must stand.
  bool is_replaying_ = false;
  std::vector<uint16_t> missed_in_a_row_;  // By rank.
  uint16_t longest_absence_ = 0;
  wire::QuorumRound last_outcome_;
  Duration unreported_lateness_{};
  bool may_skip_ranks_ = false;
  Time finished_at_;
  Time probed_at_;
};

}  // namespace weir::host
