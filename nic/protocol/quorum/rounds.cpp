#include "nic/protocol/quorum/rounds.hpp"

#include <algorithm>
#include <utility>

namespace weir::host {
namespace {

constexpr Duration kShortestListen = std::chrono::milliseconds(1);
constexpr Duration kProbeInterval = std::chrono::milliseconds(25);

}  // namespace

void QuorumRounds::choose_quorum(QuorumCall& call) {
  const wire::QuorumParams& params = call.params;
  uint16_t needed = params.ranks;
  uint32_t grace_us = params.grace_us;
  if (params.is_dynamic != 0) {
    needed = last_outcome_.next_needed == 0 ? world_ : std::max(needed, last_outcome_.next_needed);
    grace_us = std::max(grace_us, last_outcome_.next_grace_us);
  }
  call.result.needed = longest_absence_ >= params.max_lag ? world_ : std::min(needed, world_);
  call.result.grace = std::chrono::microseconds(grace_us);
  missed_in_a_row_.resize(world_);
}

void QuorumRounds::start(Transfer& transfer, wire::Epoch epoch, Time now) {
  open_ = &transfer;
  Operation& operation = transfer.operation;
  QuorumCall& call = *operation.quorum;
  operation.call.kind = wire::CallKind::kPlain;
  transfer.role = {};
  const bool has_input = operation.send != nullptr;
  if (call.result.needed == 0) {
    choose_quorum(call);
    if (needs_everyone(call)) add_residual(operation);
  }
  if (call.round_bytes.empty()) {
    call.make_round(operation.call, std::vector<std::byte>(wire::round_bytes(world_)));
  }
  const uint16_t needed = is_replaying_ ? world_ : call.result.needed;
  if (!call.round.replay.holds(0)) {
    const uint32_t late_us = wire::to_microseconds(std::exchange(unreported_lateness_, {}));
    const bool is_catching_up = !has_input || missed_in_a_row_[rank_] != 0;
    wire::store(call.round_bytes.data(),
                wire::QuorumRound{.params = call.params,
                                  .late_us = late_us,
                                  .needed = needed,
                                  .is_catching_up = is_catching_up ? 1U : 0U});
  }
  call.round.pending = 1;
  call.round.role.grace_ends_at = needed == world_ ? kNever : now + call.result.grace;
  striper_.lead().enqueue({&call.round, 0, 1}, epoch, now);
  // If every rank is needed, the outcome is known, and the chunks need not wait for it.
  if (needs_everyone(call)) striper_.start(transfer, epoch, now);
}

void QuorumRounds::finish_if_done(wire::Epoch epoch, Time now) {
  if (open_ == nullptr || open_->operation.quorum->round.pending != 0) return;
  Transfer& transfer = *std::exchange(open_, nullptr);
  QuorumCall& call = *transfer.operation.quorum;
  finished_at_ = now;
  --transfer.pending;
  if (!std::exchange(call.is_decided, true)) decide(transfer);
  // Rounds are sequential. If no rank had this outcome from an earlier epoch, none has a later one.
  is_replaying_ = (call.round.last_result_flags & wire::kReplayed) != 0;
  // In a replayed call, an absent rank may be the only one that holds some result. Slots therefore
  // wait for every rank, and the absent ones send zeros.
  if (!is_replaying_ && call.result.contributors != world_) {
    transfer.operation.call.kind = wire::CallKind::kPartial;
    transfer.role = {.absent_bitmap = call.absent_bitmap(), .is_direct = !call.result.is_counted};
  }
  if (!needs_everyone(call)) striper_.start(transfer, epoch, now);
}

void QuorumRounds::decide(Transfer& transfer) {
  Operation& operation = transfer.operation;
  QuorumCall& call = *operation.quorum;
  last_outcome_ = wire::load<wire::QuorumRound>(call.round_bytes.data());
  longest_absence_ = 0;
  for (uint16_t rank = 0; rank < world_; ++rank) {
    uint16_t& missed = missed_in_a_row_[rank];
    missed = wire::is_absent(call.absent_bitmap(), rank) ? missed + 1 : 0;
    longest_absence_ = std::max(longest_absence_, missed);
    if (missed == 0) ++call.result.contributors;
  }
  may_skip_ranks_ =
      (call.params.is_dynamic != 0 ? last_outcome_.next_needed : call.params.ranks) < world_;

  call.result.is_counted = missed_in_a_row_[rank_] == 0;
  if (!call.result.is_counted) {
    residuals_.add(operation.call, call.params.tag, std::exchange(operation.send, nullptr));
  } else if (!needs_everyone(call)) {
    add_residual(operation);
  }
}

void QuorumRounds::add_residual(Operation& operation) {
  QuorumCall& call = *operation.quorum;
  call.input = residuals_.take(operation.call, call.params.tag, operation.send);
  if (!call.input.empty()) operation.send = call.input.data();
}

Time QuorumRounds::listen(Time idle_since, Time now) {
  if (now - std::max(probed_at_, idle_since) >= kProbeInterval) {
    striper_.lead().channels.probe(now);
    probed_at_ = now;
  }
  return now + std::clamp((now - finished_at_) / 64, kShortestListen, kProbeInterval);
}

}  // namespace weir::host
