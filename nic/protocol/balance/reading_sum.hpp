// Sums over the readings of consecutive results.
#pragma once

#include "nic/protocol/balance/reading.hpp"

namespace weir::host {

struct ReadingSum {
  // So many results show a pace.
  static constexpr double kLeastResults = 4;
  // A change of pace counts if it is by this factor.
  static constexpr double kLeastChange = 1.5;

  // The reading must have a wait.
  static ReadingSum of(const Reading& reading);

  ReadingSum& operator+=(const ReadingSum& other);
  ReadingSum& operator*=(double factor);
  // The mean wait, in nanoseconds.
  double cost() const;
  // Whether the pace differs, and some sign of congestion has moved the same way.
  bool differs_from(const ReadingSum& other) const;

  double results = 0;
  double wait_ns = 0;
  double marked = 0;
  double lost = 0;
  double timed = 0;  // Those with a round trip.
  double round_trip_ns = 0;
  double hop_latency_us = 0;
  double hop_busy = 0;  // Its utilisation and its stalls, in 255ths.
};

}  // namespace weir::host
