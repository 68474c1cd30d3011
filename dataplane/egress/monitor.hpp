// Measures one port for one core, and writes the measurements into departing frames.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "dataplane/egress/int_agent.hpp"
#include "dataplane/port/port.hpp"
#include "dataplane/telemetry/contention.hpp"
#include "dataplane/telemetry/meter.hpp"
#include "dataplane/wire/int/header.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::pipeline {

// Stores the arrival time over the RSS hash, which is unused and in a cache line that is already
// hot.
inline void set_arrival(rte_mbuf& frame, uint16_t port, Cycles time) {
  static_assert(sizeof frame.hash >= sizeof time);
  frame.port = port;
  wire::store(&frame.hash, time);
}
inline Cycles arrival_of(const rte_mbuf& frame) { return wire::load<Cycles>(&frame.hash); }

class Monitor {
 public:
  struct QueueState {
    Cycles now = 0;         // When the core's round began.
    uint64_t rate_bps = 0;  // 0 unless it is shaped.
    uint64_t standing_bytes = 0;
    Cycles stalled = 0;  // The total time for which the port has refused frames.
    bool is_congested = false;
  };

  // `agent` is null if INT is off. `all_counters` are every thread's, since cores share a link.
  Monitor(const telemetry::Settings& settings, const Port& port,
          std::span<const ThreadCounters> all_counters, Reporter& reporter,
          std::unique_ptr<IntAgent> agent);

  bool handles_int() const { return agent_ != nullptr; }
  // Whether frames lose their INT here.
  bool is_sink() const { return agent_ && agent_->is_sink(); }
  // Call it before queueing a frame. It counts the frames that it rejects.
  bool admits(const rte_mbuf& frame) { return !is_sink() || agent_->admits(frame); }
  void report_drop(const rte_mbuf& frame, Drop reason) {
    reporter_.dropped(frame, reason, frame.port, port_.id());
  }
  // Stamps frames just before they are offered to the port. The first `seen` were offered before.
  // Returns how many bytes the frames grew by.
  int64_t depart(std::span<rte_mbuf* const> frames, size_t seen, const QueueState& queue);
  // Stamps a frame that was written straight into the port, bypassing the queue.
  void depart_at_once(std::span<std::byte> frame, Cycles now, Cycles stalled) {
    if (frame.size() >= kShortestStamped) stamp_unqueued(frame, now, stalled);
  }
  // Returns the stamp for a packet that bypasses the queue, or null if stamps are off.
  const wire::Telemetry* unqueued_stamp(Cycles now, Cycles stalled) {
    if (!stamps_) return nullptr;
    if (now >= next_measurement_) measure({.now = now, .stalled = stalled});
    return &stamp_;
  }
  // Copies a lent frame straight into the port, adding this hop's INT record, and returns its new
  // length. Returns 0, and writes nothing, if the frame needs a source's or sink's work.
  uint32_t pass_at_once(wire::Bytes frame, Port& port, uint16_t queue, uint16_t arrival_port,
                        Cycles now, Cycles stalled);

 private:
  static constexpr uint32_t kShortestStamped = wire::udp_headers_bytes(0) + wire::kHeaderBytes;

  void stamp_unqueued(std::span<std::byte> frame, Cycles now, Cycles stalled);
  void measure(const QueueState& queue);
  void stamp(std::span<rte_mbuf* const> frames, const QueueState& queue);
  int64_t trace(std::span<rte_mbuf* const> frames, const QueueState& queue);
  const wire::IntHop& unqueued_hop(uint16_t arrival_port, Cycles round, Cycles stalled);
  uint64_t nanoseconds(Cycles from, Cycles to) const;

  const std::span<const ThreadCounters> all_counters_;
  Reporter& reporter_;
  const Port& port_;
  const std::unique_ptr<IntAgent> agent_;  // Null if INT is off.
  const bool stamps_;
  const bool reports_;
  const double ns_per_cycle_;
  const Cycles interval_;

  telemetry::Meter meter_;
  telemetry::Contention contention_;
  Cycles next_measurement_ = 0;
  wire::Telemetry stamp_;
  wire::IntHop hop_;  // As of hop_time_.
  Cycles hop_time_ = 0;
  wire::IntHop burst_hop_;  // Cached for the unqueued frames of one ingress port and round.
  Cycles burst_round_ = 0;
};

}  // namespace weir::pipeline
