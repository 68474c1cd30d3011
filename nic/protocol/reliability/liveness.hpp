// Whether a lane still works, and what it last said about the chunks that have no result.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "nic/protocol/reliability/stall.hpp"

namespace weir::host {

// A lane shows that it is alive with a result, an ACK, or word that it waits for another rank.
class Liveness {
 public:
  // `is_slow` is whether answers take far longer than they did.
  Stall stall(bool is_slow) const {
    const auto answered = static_cast<uint32_t>(std::popcount(answers_));
    const bool loses_polls = 2 * (answered + 1) < polls_;
    // A path that is blocked does not answer again after two polls in a row have had no answer.
    const uint64_t unanswered =
        ~answers_ & (polls_ == 64 ? UINT64_MAX : (uint64_t{1} << polls_) - 1);
    const int comebacks = std::popcount(answers_ & unanswered >> 1 & unanswered >> 2);
    // Loss depends on a packet's size only if it goes on while polls pass.
    const bool blames_size =
        stall_.kind == Stall::Kind::kChunksLost || stall_.kind == Stall::Kind::kResultsLost;
    Stall stall =
        blames_size && (loses_polls || answers_since_wait_ < kAnswersForSize) ? Stall() : stall_;
    stall.is_overloaded = (loses_polls && comebacks >= 2) || (is_slow && answered >= 2);
    return stall;
  }

  // A lane seems dead after several timeouts with no sign of life, over a long enough time.
  bool seems_dead(Duration round_trip, Time now) const {
    return timeouts_ >= kTimeoutsForDead &&
           now - first_timeout_at_ >=
               std::clamp<Duration>(2 * round_trip, kTimeForDead, 5 * kTimeForDead);
  }
  // Limits the backoff while the lane is in doubt, so that a dead one shows soon. But a slow lane
  // gets `poll_time` to answer each poll.
  Duration limit(Duration timeout, Duration poll_time) const {
    const bool is_in_doubt = timeouts_ != 0 && timeouts_ <= kTimeoutsInDoubt;
    const Duration most = std::max(kTimeForDead / kTimeoutsForDead, poll_time);
    return is_in_doubt ? std::min(timeout, most) : timeout;
  }

  void on_timeout(Time now) {
    if (timeouts_++ == 0) first_timeout_at_ = now;
    answers_ <<= 1;
    polls_ = std::min(polls_ + 1, 64U);
    // The lane's last word may have been about a passing fault, and then its silence says more.
    // Word of a late rank holds for longer.
    const bool was_waiting = stall_.kind == Stall::Kind::kWaiting;
    if (++unanswered_ >= (was_waiting ? kTimeoutsInDoubt : kTimeoutsForSilence)) stall_ = {};
  }
  void on_ack() { timeouts_ = 0; }
  void on_result() {
    timeouts_ = polls_ = answers_since_wait_ = 0;
    answers_ = 0;
    stall_ = {};
  }
  void on_wait(const wire::Nack& nack) {
    timeouts_ = unanswered_ = answers_since_wait_ = 0;
    answers_ |= 1;
    stall_ = {Stall::Kind::kWaiting, nack.waiting_for, nack.waiting_count};
  }

  // For the answer to a poll. True if it says only that the lane waits for another rank.
  bool on_answer(const wire::Header& header, const wire::Nack& nack) {
    unanswered_ = 0;
    ++answers_since_wait_;
    answers_ |= 1;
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
  static constexpr uint32_t kAnswersForSize = 4;
  static constexpr uint32_t kTimeoutsInDoubt = 12;
  static constexpr uint32_t kTimeoutsForSilence = 5;
  static constexpr Duration kTimeForDead = std::chrono::milliseconds(200);

  uint32_t timeouts_ = 0;    // Since the last sign of life.
  uint32_t unanswered_ = 0;  // Since the last answer to a poll.
  uint32_t polls_ = 0;       // Those of the last 64 timeouts since the last result.
  uint64_t answers_ = 0;     // A bit for each that an answer followed. The latest is the lowest.
  uint32_t answers_since_wait_ = 0;
  Time first_timeout_at_;
  Stall stall_;
};

}  // namespace weir::host
