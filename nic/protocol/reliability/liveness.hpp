// Whether a lane still works, and what it last said about the chunks that have no result.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "nic/protocol/reliability/stall.hpp"

namespace weir::host {

// A lane shows that it is alive with a result, an ACK, or word that it waits for another rank.
class Liveness {
 public:
  const Stall& stall() const { return stall_; }

  // A lane seems dead after several timeouts with no sign of life, over a long enough time.
  bool seems_dead(Duration round_trip, Time now) const {
    return timeouts_ >= kTimeoutsForDead &&
           now - first_timeout_at_ >=
               std::clamp<Duration>(2 * round_trip, kTimeForDead, 5 * kTimeForDead);
  }
  // Limits the backoff while the lane is in doubt, so that a dead one shows soon.
  Duration limit(Duration timeout) const {
    return timeouts_ != 0 ? std::min(timeout, kTimeForDead / kTimeoutsForDead) : timeout;
  }

  void on_timeout(Time now) {
    if (timeouts_++ == 0) first_timeout_at_ = now;
    // The lane's last word may have been about a passing fault, and then its silence says more.
    if (++unanswered_ == kTimeoutsForSilence && stall_.kind != Stall::Kind::kWaiting) stall_ = {};
  }
  void on_ack() { timeouts_ = 0; }
  void on_result() {
    timeouts_ = 0;
    stall_ = {};
  }
  void on_wait(const wire::Nack& nack) {
    timeouts_ = 0;
    stall_ = {Stall::Kind::kWaiting, nack.waiting_for, nack.waiting_count};
  }

  // For the answer to a poll. True if it says only that the lane waits for another rank.
  bool on_answer(const wire::Header& header, const wire::Nack& nack) {
    unanswered_ = 0;
    if (!nack.missing.empty()) {
      stall_ = {Stall::Kind::kChunksLost};
    } else if (header.parent_unreachable) {
      // Ordinary loss further up may cause one or two such answers.
      if (stall_.kind != Stall::Kind::kWaiting || timeouts_ + 1 >= kTimeoutsForDead) {
        stall_ = {Stall::Kind::kCutOff};
      }
    } else if (nack.waiting_count == 0) {
      stall_ = {Stall::Kind::kResultsLost};
    } else {
      on_wait(nack);
      return true;
    }
    return false;
  }

 private:
  static constexpr uint32_t kTimeoutsForDead = 4;
  static constexpr uint32_t kTimeoutsForSilence = 5;
  static constexpr Duration kTimeForDead = std::chrono::milliseconds(200);

  uint32_t timeouts_ = 0;    // Since the last sign of life.
  uint32_t unanswered_ = 0;  // Since the last answer to a poll.
  Time first_timeout_at_;
  Stall stall_;
};

}  // namespace weir::host
