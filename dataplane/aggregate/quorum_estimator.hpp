// Estimates the next dynamic quorum and grace from the times at which ranks enter each round.
#pragma once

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

  void begin() { arrivals_.clear(); }
  void note_arrival(Time now) {
    if (arrivals_.size() < world_) arrivals_.push_back(now);
  }
  // Needs at least one arrival.
  Advice close(const wire::QuorumParams& params, Time now);

 private:
  uint16_t world_;
  std::vector<Time> arrivals_;
  Time closed_at_ = kNever;
  Duration spread_{};                      // From the middle rank to the last that is on time.
  std::array<uint16_t, 16> late_ranks_{};  // In each of the latest calls.
  uint32_t calls_ = 0;
  uint32_t late_in_a_row_ = 0;  // Of the calls that waited long enough to tell.
  uint32_t short_graces_left_ = 0;
};

}  // namespace weir::aggregate
