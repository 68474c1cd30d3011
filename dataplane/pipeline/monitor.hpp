// Measures one port for one core, and writes what it finds into the frames that leave by it.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/pipeline/cycles.hpp"
#include "dataplane/pipeline/packet.hpp"
#include "dataplane/telemetry/meter.hpp"
#include "dataplane/wire/header.hpp"

namespace weir::pipeline {

class Core;
class Port;

// The time takes the place of the receive hash, which nothing reads, in a line that is in cache.
inline void set_arrival(rte_mbuf& frame, Cycles time) {
  static_assert(sizeof frame.hash >= sizeof time);
  wire::store(&frame.hash, time);
}
inline Cycles arrival_of(const rte_mbuf& frame) { return wire::load<Cycles>(&frame.hash); }

class Monitor {
 public:
  struct QueueState {
    uint64_t rate_bps = 0;  // 0 unless it is shaped.
    uint64_t standing_bytes = 0;
    Cycles stalled = 0;  // In all.
  };

  Monitor(Core& core, const Port& port);

  // For frames that are about to be offered to the port, be it for the second time.
  void depart(std::span<rte_mbuf* const> frames, const QueueState& queue);

 private:
  void measure(const QueueState& queue);

  Core& core_;
  const Port& port_;
  const double seconds_per_cycle_;
  const Cycles interval_;
  telemetry::Meter meter_;
  Cycles next_measurement_ = 0;
  wire::Telemetry hop_;
};

}  // namespace weir::pipeline
