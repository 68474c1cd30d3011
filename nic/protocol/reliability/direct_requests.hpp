// When a rank repeats its direct requests to the root.
#pragma once

#include <cstdint>

#include "dataplane/base/time.hpp"
#include "nic/protocol/reliability/loss_recovery.hpp"

namespace weir::host {

// A direct request is as small as a poll, so the rank repeats it and never polls for it.
class DirectRequests {
 public:
  bool any() const { return in_flight_ != 0; }
  // The round's request is repeated then, with kGraceExpired.
  Time grace_ends_at() const { return grace_ends_at_; }

  void on_sent(uint32_t count, const QuorumRole& role, Time now) {
    in_flight_ += count;
    grace_ends_at_ = role.grace_ends_at > now ? role.grace_ends_at : kNever;
  }
  void on_results(uint32_t count) { in_flight_ -= count; }

  // Needs a request in flight. A timeout must count only once, or repeats could keep a link full,
  // and its poll waiting, for ever.
  void mark_repeats(SendWindow& window, LossRecovery& recovery, bool times_out, Time now) {
    const auto is_open = [&](uint32_t sequence) {
      return window.at(sequence).is_direct && !window.at(sequence).is_done;
    };
    for (uint32_t sequence = window.oldest();
         recovery.has_new_results() && wire::precedes(sequence, recovery.results_end());
         ++sequence) {
      Flight& flight = window.at(sequence);
      if (is_open(sequence) && recovery.is_overdue(flight)) recovery.mark_lost(flight);
    }
    if (!times_out && now < grace_ends_at_) return;
    if (now >= grace_ends_at_) grace_ends_at_ = kNever;
    // Repeat only the first and the last. The answer to the last shows which others are overdue.
    uint32_t first = window.oldest();
    uint32_t last = window.next() - 1;
    while (!is_open(first)) ++first;
    while (!is_open(last)) --last;
    recovery.mark_lost(window.at(first));
    recovery.mark_lost(window.at(last));
  }

 private:
  uint32_t in_flight_ = 0;
  Time grace_ends_at_ = kNever;
};

}  // namespace weir::host
