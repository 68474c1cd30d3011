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
// This bounds the delay of a packet on a port that has to be polled.
constexpr Duration kLongestNap = 1ms;
// A long-idle core naps for longer, since 1 ms naps cost nearly 3% of a core in a virtual machine.
constexpr Duration kDormantAfter = 100ms;
constexpr Duration kDormantNap = 2ms;
// This limit matters only if a peer fails to signal.
constexpr Duration kLongestWakeableNap = 20ms;

}  // namespace

Idler::Idler(bool is_pinned)
    : is_pinned_(is_pinned),
      longest_spin_(to_cycles(is_pinned ? kPinnedSpin : kSharedSpin)),
      nap_(kShortestNap) {}

void Idler::worked(Cycles spin, Cycles end, bool peer_is_local) {
  nap_ = kShortestNap;
  // On a shared CPU, remote traffic extends the spin only by the time that it took to process.
  // Light load then costs little, and heavy load keeps the core awake.
  const Cycles earned = is_pinned_ || peer_is_local ? longest_spin_ : spin;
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
  // A past deadline means that a port is full. It cannot signal when it has room, so poll it.
  if (deadline <= now) return polling;
  const Duration longest = ports_wake ? std::max(nap, kLongestNap) : polling;
  if (deadline == kNoDeadline) return longest;
  return std::clamp(to_duration(deadline - now), kShortestNap, longest);
}

}  // namespace weir::pipeline
