// The queue that the switches' stamps show on a path, round by round.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::host {

// As in HPCC, a hop's load is its utilisation plus its queue in round trips, and the window gives
// up what exceeds 1. A round counts with its shortest queue, since bursts drain by themselves.
class StampedQueue {
 public:
  void sample(const wire::Telemetry& hop, uint32_t chunk_bytes) {
    if (hop.node == 0 || (shortest_ && shortest_->latency_us <= hop.latency_us)) return;
    shortest_ = hop;
    allowed_bytes_ = kAllowedChunks * (chunk_bytes + wire::kHeaderBytes);
  }

  // The share of the window that the hop has no room for, from 0 to 1 whatever the stamps say.
  // `is_congested` is whether the round had a mark or a loss.
  double end_round(Duration round_trip, bool is_congested) {
    const std::optional<wire::Telemetry> hop = std::exchange(shortest_, std::nullopt);
    if (!hop) return 0;
    if (is_held_by_others(hop->queue_bytes, is_congested)) return 0;
    // With no standing queue, the latency is that of a switch that had to wait for its CPU.
    if (hop->queue_bytes <= allowed_bytes_ || round_trip <= Duration()) return 0;
    const double excess = 1 - static_cast<double>(allowed_bytes_) / hop->queue_bytes;
    const double waited = std::chrono::duration<double, std::micro>(hop->latency_us) / round_trip;
    return std::max(0.0, hop->utilisation / 255.0 + excess * std::min(waited, 1.0) - 1);
  }

 private:
  static constexpr uint32_t kAllowedChunks = 2;
  static constexpr uint32_t kRoundsToDrain = 16;
  static constexpr uint32_t kSignalsOfABurst = 3;
  static constexpr uint32_t kRoundsToRetry = 512;

  // Senders that heed only marks or losses keep a queue long, and would take all that this one
  // gave up. So stamps are ignored while a queue that signals has not lost a third despite the
  // cuts.
  bool is_held_by_others(uint32_t queue_bytes, bool is_congested) {
    if (queue_bytes <= std::max(held_.bytes / 3 * 2, allowed_bytes_) ||
        held_.rounds == kRoundsToRetry) {
      held_ = {};
    } else if (is_congested) {
      held_.bytes = std::max(held_.bytes, queue_bytes);
      ++held_.signals;
    }
    if (held_.bytes != 0) ++held_.rounds;
    return held_.rounds > kRoundsToDrain && held_.signals > kSignalsOfABurst;
  }

  struct Held {
    uint32_t bytes = 0;  // The longest queue in a round with a mark or loss.
    uint32_t rounds = 0;
    uint32_t signals = 0;  // Such rounds.
  };

  std::optional<wire::Telemetry> shortest_;  // Of this round.
  uint32_t allowed_bytes_ = 0;
  Held held_;
};

}  // namespace weir::host
