// How many chunks a rank keeps in flight to one lane.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/time.hpp"

namespace weir::host {

// The size changes once a round, which is a window's worth of results. ECN marks cut it as in
// DCTCP. Loss cuts it by the share that was lost, gently while that is small: a rank that halved
// its window for each stray loss would hold up all the others.
class CongestionWindow {
 public:
  // The size stays within `queued` plus the path's rate times its delay, and within `most`.
  struct Limits {
    uint32_t queued = 0;
    uint32_t most = 0;
  };

  explicit CongestionWindow(Limits limits);

  uint32_t size() const { return static_cast<uint32_t>(size_); }

  void on_results(uint32_t count, bool marked, Time now);
  void on_losses(uint32_t count, Time now);
  // A wait for another rank only lengthens a round trip, so any will do.
  void on_round_trip(Duration measured) {
    delay_ = std::min(delay_, measured);
    queueing_ += (measured - delay_ - queueing_) / 4;
  }
  // For how long queues on the path would keep it busy, with so many chunks in flight.
  Duration queued_time(uint32_t in_flight) const;

 private:
  void end_round(Time now);
  double limit() const;
  double on_path() const;

  Limits limits_;
  double rate_ = 0;  // The highest of late, in chunks a second.
  double size_;
  double marked_average_ = 1;
  bool slow_start_ = true;
  uint32_t results_ = 0;
  uint32_t marks_ = 0;
  uint32_t losses_ = 0;
  Time round_began_at_;
  Duration delay_ = Duration::max();  // The shortest round trip.
  Duration queueing_{};               // The mean of the rest.
};

}  // namespace weir::host
