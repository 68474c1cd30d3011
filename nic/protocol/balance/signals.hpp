// How a tree has fared lately, for the caller to read.
#pragma once

#include <cstdint>

#include "nic/protocol/balance/reading.hpp"

namespace weir::host {

// The means are over the last few hundred results.
class Signals {
 public:
  // The hop at which results lost most time. Its node is 0 if none has stamped them.
  struct Bottleneck {
    uint16_t node = 0;
    uint8_t port = 0;
    double queue_bytes = 0;
    double latency_seconds = 0;
    double utilisation = 0;
  };

  void take(const Reading& reading);

  Bottleneck bottleneck() const;
  double marked_share() const { return mean(marked_, results_); }
  double round_trip_seconds() const { return mean(round_trip_ns_, timed_) / 1e9; }
  double bytes_per_second() const { return 1e9 * mean(bytes_, wait_ns_); }
  // How often, in all, a result was lost or kept the rank waiting far longer than usual.
  uint64_t stalls() const { return stalls_; }

 private:
  struct Hop {
    uint16_t node = 0;
    uint8_t port = 0;
    uint64_t lead = 0;  // Its microseconds of delay, less those of all other hops.
    uint64_t stamps = 0;
    uint64_t queue_bytes = 0;
    uint64_t latency_us = 0;
    uint64_t utilisation = 0;
  };

  static double mean(uint64_t sum, uint64_t count) {
    return count == 0 ? 0 : static_cast<double>(sum) / static_cast<double>(count);
  }
  bool is_stall(uint64_t wait_ns) const;
  void take(const wire::Telemetry& stamp, uint64_t count);
  void fade();

  Hop hop_;
  uint64_t results_ = 0;
  uint64_t marked_ = 0;
  uint64_t timed_ = 0;
  uint64_t round_trip_ns_ = 0;
  uint64_t waits_ = 0;
  uint64_t wait_ns_ = 0;
  uint64_t bytes_ = 0;
  uint64_t stalls_ = 0;
};

}  // namespace weir::host
