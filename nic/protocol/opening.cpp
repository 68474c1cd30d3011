#include "nic/protocol/opening.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::host {

bool Opening::advance(Time now) {
  if (!job_.has_roster()) return false;
  if (phase_ == Phase::kNew) {
    exchange(now);
    return true;
  }
  if (phase_ == Phase::kExchanging && !calls_.has_unfinished()) {
    job_.join_ranks(roster_, now);
    forming_since_ = now;
    phase_ = Phase::kForming;
  }
  if (phase_ == Phase::kForming && has_formed(now)) {
    const wire::Call barrier{.collective = wire::Collective::kBarrier, .dtype = wire::Dtype::kU8};
    calls_.submit({.call = barrier, .ends_with_barrier = true}, job_.chunk_bytes(), now);
    phase_ = Phase::kAgreeing;
    return true;
  }
  if (phase_ == Phase::kAgreeing && !calls_.has_unfinished()) phase_ = Phase::kDone;
  if (phase_ == Phase::kDone && is_at_rendezvous_) leave_rendezvous_if_idle(now);
  return false;
}

void Opening::leave_rendezvous_if_idle(Time now) {
  if (striper_.uses_plan() || job_.trees().is_busy()) return;
  job_.trees().empty_plan(now);
  is_at_rendezvous_ = false;
}

// An allgather would take a chunk for each rank.
void Opening::exchange(Time now) {
  roster_.resize(settings_.world);
  roster_[settings_.rank] = settings_.rank_trees->own;
  auto* const bytes = reinterpret_cast<std::byte*>(roster_.data());
  const wire::Call call{.count = roster_.size() * sizeof(RosterEntry), .dtype = wire::Dtype::kU8};
  calls_.submit({.call = call, .send = bytes, .receive = bytes}, job_.chunk_bytes(), now);
  phase_ = Phase::kExchanging;
}

// A job that has switches soon starts without the trees that are late, and takes them if they come.
bool Opening::has_formed(Time now) const {
  return std::ranges::all_of(job_.trees().rank_trees, [&](const Tree& tree) {
    return tree.membership.is_established() ||
           (settings_.has_switches() && now - forming_since_ >= tree.membership.patience());
  });
}

std::optional<wire::Failure> Opening::check(Time now) const {
  // Heavy loss may pass for a narrow path once, so a tree that was refused gets more tries.
  constexpr Duration kTimeForRetries = std::chrono::seconds(3);
  if (phase_ != Phase::kForming || settings_.has_switches()) return std::nullopt;
  for (const Tree& tree : job_.trees().rank_trees) {
    const auto& loss = tree.loss();
    if (loss && (loss->cause != wire::Cause::kRefused || now - forming_since_ >= kTimeForRetries)) {
      return wire::Failure{
          loss->cause == wire::Cause::kSwitch ? wire::Cause::kTimeout : loss->cause, loss->reason};
    }
  }
  return std::nullopt;
}

}  // namespace weir::host
