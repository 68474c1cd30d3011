#include "dataplane/worker/idler.hpp"

#include <rte_pause.h>
#include <sched.h>

#include <algorithm>

namespace weir::pipeline {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPinnedSpin = 2ms;
constexpr Duration kSharedSpin = 200us;

constexpr Duration kShortestNap = 100us;
// Bounds the delay of a packet on a port that has to be polled.
constexpr Duration kLongestNap = 1ms;
// In a virtual machine, waking even that often takes close to 3% of a core.
constexpr Duration kDormantAfter = 100ms;
constexpr Duration kDormantNap = 2ms;
// Only bounds the harm of a peer that fails to signal.
constexpr Duration kLongestWakeableNap = 20ms;

}  // namespace

Idler::Idler(bool is_pinned)
    : is_pinned_(is_pinned),
      longest_spin_(to_cycles(is_pinned ? kPinnedSpin : kSharedSpin)),
      nap_(kShortestNap) {}

void Idler::worked(Cycles start, Cycles end, bool peer_is_local) {
  nap_ = kShortestNap;
  // On a shared CPU, traffic from afar earns only as much spinning as it took work. Light load
  // then costs little, and heavy load never meets a sleeping core.
  const Cycles earned = is_pinned_ || peer_is_local ? longest_spin_ : end - start;
  spin_until_ = std::min(std::max(spin_until_, end) + earned, end + longest_spin_);
}

void Idler::relax() const {
  if (is_pinned_) {
    rte_pause();
  } else {
    sched_yield();
  }
}

bool Idler::has_just_worked() const { return nap_ == kShortestNap; }

Duration Idler::next_nap(Cycles now, Cycles deadline, bool ports_wake) {
  const Duration nap = nap_;
  nap_ = std::min(2 * nap_, kLongestWakeableNap);
  const bool is_dormant = to_duration(now - std::min(now, spin_until_)) > kDormantAfter;
  const Duration polling = std::min(nap, is_dormant ? kDormantNap : kLongestNap);
  // A deadline in the past is that of a full port, which does not tell when it has room again.
  if (deadline <= now) return polling;
  const Duration longest = ports_wake ? std::max(nap, kLongestNap) : polling;
  if (deadline == kNoDeadline) return longest;
  return std::clamp(to_duration(deadline - now), kShortestNap, longest);
}

}  // namespace weir::pipeline
