// Handles INT for one port on one core: as the sink at an edge port, and otherwise as source or
// transit hop.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/egress/reporter.hpp"
#include "dataplane/port/port.hpp"
#include "dataplane/telemetry/in_band.hpp"
#include "dataplane/telemetry/watchlist.hpp"

namespace weir::pipeline {

class IntAgent {
 public:
  // `is_edge` is indexed by port.
  IntAgent(const telemetry::Settings& settings, const Port& port, std::vector<bool> is_edge,
           ThreadCounters& counters, Reporter& reporter);

  bool is_sink() const { return is_sink_; }
  // Call it before a sink's queue. Counts and rejects a frame whose INT must not reach a host.
  bool admits(const rte_mbuf& frame);

  // Call it once for each segment, as it leaves.
  void depart(rte_mbuf& frame, telemetry::Segment segment, const wire::IntHop& hop) {
    if (is_signalled(segment, settings_.signal)) {
      relay(frame, segment, hop);
    } else if (is_edge(frame.port) && segment.is_whole() && watchlist_.picks(segment)) {
      begin(frame, segment, hop);
    }
  }

  // Returns true if depart() would certainly leave the segment unchanged.
  bool ignores(const telemetry::Segment& segment, uint16_t arrival_port) const {
    return !is_signalled(segment, settings_.signal) &&
           (!is_edge(arrival_port) || settings_.watchlist.empty());
  }
  // Returns the INT header if it is valid and this port is a transit hop.
  std::optional<wire::IntHeader> header_in_transit(const telemetry::Segment& segment) const {
    if (is_sink_ || !is_signalled(segment, settings_.signal) || !segment.is_whole())
      return std::nullopt;
    return find_int(segment, settings_.signal);
  }
  void count(telemetry::Push outcome) {
    constexpr std::array kEvents = {Event::kIntPushed, Event::kIntHopsExceeded, Event::kIntNoRoom};
    counters_.count(kEvents[static_cast<size_t>(outcome)]);
  }

 private:
  bool is_edge(uint16_t port) const { return port < is_edge_.size() && is_edge_[port]; }
  void begin(rte_mbuf& frame, telemetry::Segment segment, const wire::IntHop& hop);
  void relay(rte_mbuf& frame, telemetry::Segment segment, const wire::IntHop& hop);
  uint32_t room_in(const rte_mbuf& frame, const telemetry::Segment& segment) const;

  ThreadCounters& counters_;
  Reporter& reporter_;
  const Port& port_;
  const telemetry::IntSettings& settings_;
  const uint16_t node_;
  const std::vector<bool> is_edge_;  // By port.
  const bool is_sink_;
  telemetry::Watchlist watchlist_;
};

// Returns how many of a frame's bytes are INT.
uint32_t int_bytes(const telemetry::Settings& settings, wire::Bytes frame);
// Removes a frame's INT without sending a report.
void strip_int(const telemetry::Settings& settings, rte_mbuf& frame);

}  // namespace weir::pipeline
