// The queue that the switches' stamps show on a path, round by round.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::host {

// As in HPCC, a hop's load is its utilisation plus its queue in round trips, and the window gives
// up what exceeds 1. A round trip counts with its shortest queue, since bursts drain by themselves.
class StampedQueue {
 public:
  void sample(const wire::Telemetry& hop, uint32_t chunk_bytes);
  // Follows each sample. `delay` is the path's shortest round trip ever, and `latest` that of late.
  void advance(Duration delay, Duration latest, Time now);
  // The share of the window that the hop has no room for, from 0 to 1 whatever the stamps say.
  double end_round();
  // Whether of late it has carried senders that would take all that this one gave up.
  bool is_contended() const { return is_contended_; }

 private:
  double overload() const;

  // These three are of the round trip that is under way.
  std::optional<wire::Telemetry> shortest_;
  Time began_at_;
  Duration round_trip_ = Duration::max();

  uint32_t allowed_bytes_ = 0;
  double overloads_ = 0;  // The sum over this round's round trips.
  uint32_t round_trips_ = 0;
  double mean_ = 0;  // Over the last few.
  bool is_contended_ = false;
};

}  // namespace weir::host
