// Estimates the next dynamic quorum and grace from the times at which ranks enter each round.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "dataplane/wire/weir/quorum.hpp"

namespace weir::aggregate {

class QuorumEstimator {
 public:
  struct Advice {
    uint16_t needed = 0;
    Duration grace{};
  };

  explicit QuorumEstimator(uint16_t world) : world_(world) { arrivals_.reserve(world); }

  void begin() {
    arrivals_.clear();
    catching_up_ = 0;
  }
  void note_arrival(bool is_catching_up, Time now) {
    if (has_everyone()) return;
    if (is_catching_up) {
      ++catching_up_;
    } else {
      arrivals_.push_back(now);
    }
  }
  Advice close(const wire::QuorumRound& round, Time now);

 private:
  bool has_everyone() const { return arrivals_.size() + catching_up_ == world_; }
  // Leaving a rank out delays its whole contribution, which a small wait does not justify.
  Duration tolerance() const { return std::max(3 * spread_, step_ / 8); }
  // Also learns the step, the spread and which grace comes next.
  uint16_t count_late(Time median, Duration least_grace);

  uint16_t world_;
  std::vector<Time> arrivals_;  // Of the ranks that are not catching up.
  uint16_t catching_up_ = 0;
  Time closed_at_ = kNever;
  Duration step_{};
  Duration spread_{};                      // From the middle rank to the last that is on time.
  std::array<uint16_t, 16> late_ranks_{};  // In each of the latest calls.
  uint32_t calls_ = 0;
  uint32_t late_in_a_row_ = 0;  // Of the calls that waited long enough to tell.
  uint32_t short_graces_left_ = 0;
};

}  // namespace weir::aggregate
