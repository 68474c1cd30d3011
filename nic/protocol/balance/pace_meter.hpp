// One tree's backlog and pace at this rank, from one segment to the next.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "nic/protocol/balance/reading_sum.hpp"

namespace weir::host {

class PaceMeter {
 public:
  // These two count the chunks of every call, but not syncs. `call_start` is from CallClocks.
  void on_enqueue(uint32_t chunks, Time now);
  void on_results(uint32_t results, std::optional<Time> call_start, Time now);
  void on_close() { backlog_ = probe_left_ = 0; }
  void on_round_trip(Duration measured) { shortest_ = std::min(shortest_, measured); }
  // The reading must have a wait.
  void take(const Reading& reading) { latest_ += ReadingSum::of(reading); }

  // The chunks that the tree has been given, and whose results this rank lacks.
  uint64_t backlog() const { return backlog_; }
  // Since when it has had some.
  Time busy_since() const { return busy_since_; }
  // The round trip of a chunk that finds few of this job's ahead of it, or 0.
  Duration delay() const;

  // A cost as cost.hpp defines it, from the last few segments or from those since a change. It
  // stays as it is until `least_time` has passed, or many results have come.
  int32_t take_cost(Duration least_time, Time now);

 private:
  void update();

  uint64_t backlog_ = 0;
  Time busy_since_;
  ReadingSum latest_;  // Since the last update.
  ReadingSum earlier_;
  Time updated_at_;
  double cost_ns_ = 0;
  uint32_t updates_since_change_ = UINT32_MAX;

  Duration shortest_ = Duration::max();
  // A probe is a chunk that was enqueued behind few others. So many results include its own.
  uint64_t probe_left_ = 0;
  Time probed_at_;
  std::array<Duration, 2> probes_{};  // The round trips of the last two.
};

}  // namespace weir::host
