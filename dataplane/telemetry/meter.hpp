// A port's recent load, from its running totals.
#pragma once

#include <algorithm>
#include <cstdint>

namespace weir::telemetry {

class Meter {
 public:
  struct Totals {
    double seconds = 0;
    double stalled_seconds = 0;  // Time in which the port refused frames that were due.
    uint64_t bytes = 0;
    uint64_t packets = 0;
    uint64_t marked = 0;
  };

  // Each is a share, from 0 to 1.
  struct Load {
    double utilisation = 0;
    double marked = 0;
    double stalled = 0;
  };

  // `totals` must be newer than the last. If the rate is unknown, utilisation is the stalled share.
  Load update(const Totals& totals, uint64_t rate_bps) {
    const double seconds = totals.seconds - last_.seconds;
    const double kept = kMemorySeconds / (kMemorySeconds + seconds);
    const auto blend = [&](double& rate, double amount) {
      rate = kept * rate + (1 - kept) * amount / seconds + kFloor;
    };
    blend(bits_, 8 * static_cast<double>(totals.bytes - last_.bytes));
    blend(packets_, static_cast<double>(totals.packets - last_.packets));
    blend(marked_, static_cast<double>(totals.marked - last_.marked));
    blend(stalled_, totals.stalled_seconds - last_.stalled_seconds);
    last_ = totals;

    const double busy = rate_bps == 0 ? stalled_ : bits_ / static_cast<double>(rate_bps);
    return {std::min(busy, 1.0), std::min(marked_ / std::max(packets_, 1.0), 1.0),
            std::min(stalled_, 1.0)};
  }

 private:
  static constexpr double kMemorySeconds = 0.01;
  static constexpr double kFloor = 1e-30;  // Rates never decay into slow subnormal numbers.

  Totals last_;
  // These are rates per second.
  double bits_ = 0;
  double packets_ = 0;
  double marked_ = 0;
  double stalled_ = 0;
};

}  // namespace weir::telemetry
