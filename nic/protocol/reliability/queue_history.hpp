// The standing queue on a path, round by round, which tells overflow from random loss.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dataplane/base/time.hpp"

namespace weir::host {

// A drop-tail queue loses packets only while it is full, so a loss while the queue is short, or far
// below its recent length, has another cause. A round counts with its shortest round trip, which
// leaves out jitter, bursts and pauses.
class QueueHistory {
 public:
  // kUnknown: the round trips were long, but included waits for other ranks.
  enum class Length : uint8_t { kShort, kLong, kUnknown };

  void sample(Duration round_trip, bool had_no_wait) {
    rounds_[0].shortest = std::min(rounds_[0].shortest, round_trip);
    rounds_[0].is_exact |= had_no_wait;
  }
  // Of a path that reorders. Even a round's shortest round trip may have some of it.
  void set_jitter(Duration jitter) { jitter_ = jitter; }
  void end_round() {
    std::shift_right(rounds_.begin(), rounds_.end(), 1);
    rounds_[0] = {};
  }

  // The path's latest round trip with its queue. `delay` is the one without.
  Duration round_trip(Duration delay) const {
    const auto* const exact = std::ranges::find_if(rounds_, &Round::is_exact);
    return exact == rounds_.end() ? delay : exact->shortest;
  }

  // Of the round that is under way, or the longest duration.
  Duration shortest() const { return rounds_[0].shortest; }

  // Of the rounds in which a chunk that now counts as lost may have left. A queue stands if two of
  // them met it.
  Length recent_length(Duration delay) const {
    Duration peak = delay;
    for (const Round& round : rounds_) {
      if (round.is_exact) peak = std::max(peak, round.shortest);
    }
    const Duration longest_short =
        delay + std::max({kHostNoise, jitter_, delay / 32, (peak - delay) / 2});
    uint32_t long_rounds = 0;
    uint32_t exact_rounds = 0;
    for (const Round& round : std::span(rounds_).first(kRoundsToRepair)) {
      if (round.shortest == Duration::max() || round.shortest <= longest_short) continue;
      ++long_rounds;
      if (round.is_exact) ++exact_rounds;
    }
    if (long_rounds < 2) return Length::kShort;
    return exact_rounds < 2 ? Length::kUnknown : Length::kLong;
  }

 private:
  struct Round {
    Duration shortest = Duration::max();
    bool is_exact = false;  // Some round trip included no wait for another rank.
  };

  static constexpr size_t kRoundsToRepair = 5;
  // A thread's wake-up adds about this much to a round trip.
  static constexpr Duration kHostNoise = std::chrono::microseconds(50);

  std::array<Round, 24> rounds_;  // The newest first.
  Duration jitter_{};
};

}  // namespace weir::host
