// Measures one port for one core, and writes what it finds into the frames that leave by it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "dataplane/egress/reporter.hpp"
#include "dataplane/port/port.hpp"
#include "dataplane/telemetry/meter.hpp"
#include "dataplane/wire/int/header.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::pipeline {

// The time takes the place of the receive hash, which nothing reads, in a line that is in cache.
inline void set_arrival(rte_mbuf& frame, uint16_t port, Cycles time) {
  static_assert(sizeof frame.hash >= sizeof time);
  frame.port = port;
  wire::store(&frame.hash, time);
}
inline Cycles arrival_of(const rte_mbuf& frame) { return wire::load<Cycles>(&frame.hash); }

class IntAgent;

class Monitor {
 public:
  struct QueueState {
    Cycles now = 0;         // When the core's round began.
    uint64_t rate_bps = 0;  // 0 unless it is shaped.
    uint64_t standing_bytes = 0;
    Cycles stalled = 0;  // In all.
    bool is_congested = false;
  };

  // `agent` is null if INT is off. `all_counters` are every thread's, since cores share a link.
  Monitor(const telemetry::Settings& settings, const Port& port,
          std::span<const ThreadCounters> all_counters, Reporter& reporter,
          std::unique_ptr<IntAgent> agent);
  ~Monitor();

  bool handles_int() const { return agent_ != nullptr; }
  // Whether frames lose their INT here.
  bool is_sink() const { return is_sink_; }
  // Before the queue. It counts the frames that it turns away.
  bool admits(const rte_mbuf& frame) { return !is_sink_ || sink_admits(frame); }
  void report_drop(const rte_mbuf& frame, Drop reason);
  // For frames that are about to be offered to the port, of which the first `seen` have been
  // before. Returns by how many bytes they grew.
  int64_t depart(std::span<rte_mbuf* const> frames, size_t seen, const QueueState& queue);
  // For a frame that is written straight into the port, and so meets no queue.
  void depart_at_once(std::span<std::byte> frame, Cycles now, Cycles stalled) {
    if (frame.size() >= kShortestStamped) stamp_unqueued(frame, now, stalled);
  }
  // With INT on, writes a lent frame into room that the port lends, and returns its new length.
  // It returns 0, and writes nothing, for a frame that takes more than a transit hop's work.
  uint32_t pass_at_once(wire::Bytes frame, Port& port, uint16_t queue, uint16_t arrival_port,
                        Cycles now, Cycles stalled);

 private:
  static constexpr uint32_t kShortestStamped = wire::udp_headers_bytes(0) + wire::kHeaderBytes;

  void stamp_unqueued(std::span<std::byte> frame, Cycles now, Cycles stalled);
  bool sink_admits(const rte_mbuf& frame);
  void measure(const QueueState& queue);
  void stamp(std::span<rte_mbuf* const> frames, const QueueState& queue) const;
  int64_t trace(std::span<rte_mbuf* const> frames, const QueueState& queue);
  const wire::IntHop& unqueued_hop(uint16_t arrival_port, Cycles round, Cycles stalled);
  uint64_t nanoseconds(Cycles from, Cycles to) const;

  const std::span<const ThreadCounters> all_counters_;
  Reporter& reporter_;
  const Port& port_;
  const std::unique_ptr<IntAgent> agent_;  // If INT is on.
  const bool is_sink_;
  const bool stamps_;
  const bool reports_;
  const double ns_per_cycle_;
  const Cycles interval_;

  telemetry::Meter meter_;
  Cycles next_measurement_ = 0;
  wire::Telemetry stamp_;
  wire::IntHop hop_;  // As of hop_time_.
  Cycles hop_time_ = 0;
  wire::IntHop burst_hop_;  // For the frames that came by one port in one round, and met no queue.
  Cycles burst_round_ = 0;
};

}  // namespace weir::pipeline
