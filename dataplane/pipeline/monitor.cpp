#include "dataplane/pipeline/monitor.hpp"

#include <algorithm>
#include <cmath>

#include "dataplane/pipeline/core.hpp"
#include "dataplane/telemetry/stamp.hpp"

namespace weir::pipeline {
namespace {

constexpr Duration kInterval = std::chrono::milliseconds(1);
constexpr uint32_t kShortestStamped = wire::udp_headers_bytes(0) + sizeof(wire::Header);

uint8_t of_255(double share) { return static_cast<uint8_t>(std::lround(255 * share)); }

}  // namespace

Monitor::Monitor(Core& core, const Port& port)
    : core_(core),
      port_(port),
      seconds_per_cycle_(1 / static_cast<double>(rte_get_tsc_hz())),
      interval_(to_cycles(kInterval)),
      hop_{.node = core.dataplane.settings.telemetry.node,
           .port = static_cast<uint8_t>(port.id())} {}

void Monitor::measure(const QueueState& queue) {
  next_measurement_ = core_.now + interval_;
  telemetry::Meter::Totals totals{static_cast<double>(core_.now) * seconds_per_cycle_,
                                  static_cast<double>(queue.stalled) * seconds_per_cycle_};
  // Other cores may have queues of their own on the same link.
  for (const ThreadCounters& thread : core_.dataplane.counters) {
    const PortCounters& counters = thread.ports[port_.id()];
    totals.bytes += counters.tx_bytes.get();
    totals.packets += counters.tx_packets.get();
    totals.marked += counters.marked.get();
  }
  const telemetry::Meter::Load load =
      meter_.update(totals, queue.rate_bps != 0 ? queue.rate_bps : port_.speed_bps());
  hop_.utilisation = of_255(load.utilisation);
  hop_.marked = of_255(load.marked);
  hop_.stalls = of_255(load.stalled);
}

void Monitor::depart(std::span<rte_mbuf* const> frames, const QueueState& queue) {
  const Cycles now = core_.now;
  if (now >= next_measurement_) measure(queue);
  wire::Telemetry hop = hop_;
  hop.queue_bytes = static_cast<uint32_t>(std::min<uint64_t>(queue.standing_bytes, UINT32_MAX));
  const uint16_t first_port = port_.traits().udp_port;

  for (const rte_mbuf* const frame : frames) {
    if (frame->data_len < kShortestStamped) continue;
    const auto segment = telemetry::find_segment(bytes_of(*frame));
    if (!segment || !telemetry::is_weirs(*segment, first_port)) continue;
    hop.latency_us = 0;
    if (const Cycles arrival = arrival_of(*frame); arrival < now) {
      const double waited_us = static_cast<double>(now - arrival) * seconds_per_cycle_ * 1e6;
      hop.latency_us = static_cast<uint16_t>(std::min<double>(waited_us, UINT16_MAX));
    }
    telemetry::stamp(*segment, hop, (frame->ol_flags & RTE_MBUF_F_TX_L4_MASK) != 0);
  }
}

}  // namespace weir::pipeline
