#include "dataplane/egress/monitor.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "dataplane/telemetry/roce_stamp.hpp"
#include "dataplane/telemetry/stamp.hpp"
#include "dataplane/wire/weir/contended.hpp"

namespace weir::pipeline {
namespace {

constexpr Duration kInterval = std::chrono::milliseconds(1);

uint8_t of_255(double share) { return static_cast<uint8_t>(std::lround(255 * share)); }

template <typename Field>
Field saturated(uint64_t value, Field most = std::numeric_limits<Field>::max()) {
  return static_cast<Field>(std::min<uint64_t>(value, most));
}

void record_arrival(wire::IntHop& hop, uint16_t port, uint64_t latency_ns) {
  hop.ingress_port = port;
  hop.latency_ns = saturated(latency_ns, UINT32_MAX - 1);
  hop.ingress_ns = hop.egress_ns - latency_ns;
}

}  // namespace

Monitor::Monitor(const telemetry::Settings& settings, const Port& port,
                 std::span<const ThreadCounters> all_counters, Reporter& reporter,
                 std::unique_ptr<IntAgent> agent)
    : all_counters_(all_counters),
      reporter_(reporter),
      port_(port),
      agent_(std::move(agent)),
      stamps_(settings.stamps),
      reports_(settings.collector.has_value()),
      ns_per_cycle_(1e9 / static_cast<double>(rte_get_tsc_hz())),
      interval_(to_cycles(kInterval)),
      stamp_{.node = settings.node, .port = static_cast<uint8_t>(port.id())},
      hop_{.node = stamp_.node, .egress_port = port.id()} {}

// A frame from another core may have arrived after this one's round began.
uint64_t Monitor::nanoseconds(Cycles from, Cycles to) const {
  if (to <= from) return 0;
  // A signed value converts in one instruction.
  const auto cycles = static_cast<int64_t>(to - from);
  return static_cast<uint64_t>(static_cast<int64_t>(static_cast<double>(cycles) * ns_per_cycle_));
}

void Monitor::measure(const QueueState& queue) {
  next_measurement_ = queue.now + interval_;
  const double seconds_per_cycle = ns_per_cycle_ / 1e9;
  telemetry::Meter::Totals totals{static_cast<double>(queue.now) * seconds_per_cycle,
                                  static_cast<double>(queue.stalled) * seconds_per_cycle};
  // Other cores may have queues of their own on the same link.
  for (const ThreadCounters& thread : all_counters_) {
    const PortCounters& counters = thread.ports[port_.id()];
    totals.bytes += counters.tx_bytes.get();
    totals.packets += counters.tx_packets.get();
    totals.marked += counters.marked.get();
  }
  const telemetry::Meter::Load load =
      meter_.update(totals, queue.rate_bps != 0 ? queue.rate_bps : port_.speed_bps());
  stamp_.utilisation = of_255(load.utilisation);
  stamp_.marked = of_255(load.marked);
  stamp_.stalls = of_255(load.stalled);
  hop_.utilisation =
      static_cast<uint32_t>(std::lround(wire::IntHop::kFullUtilisation * load.utilisation));
  // Read the system clock again, since the cycle counter drifts from it.
  hop_.egress_ns = nanoseconds_since_1970();
  hop_time_ = rte_rdtsc();
}

void Monitor::stamp_unqueued(std::span<std::byte> frame, Cycles now, Cycles stalled) {
  if (unqueued_stamp(now, stalled) == nullptr) return;
  const auto segment = telemetry::find_segment(frame);
  if (segment && telemetry::is_weirs(*segment, port_.traits().udp_port)) {
    telemetry::stamp(*segment, stamp_, false);
  } else if (segment && is_roce(*segment)) {
    stamp_roce(*segment, port_.traits().udp_port, stamp_);
  }
}

const wire::IntHop& Monitor::unqueued_hop(uint16_t arrival_port, Cycles round, Cycles stalled) {
  if (burst_round_ == round && burst_hop_.ingress_port == arrival_port) return burst_hop_;
  if (round >= next_measurement_) measure({.now = round, .stalled = stalled});
  const Cycles now = rte_rdtsc();
  burst_round_ = round;
  burst_hop_ = hop_;
  burst_hop_.egress_ns += nanoseconds(hop_time_, now);
  burst_hop_.queue_bytes = 0;
  record_arrival(burst_hop_, arrival_port, nanoseconds(round, now));
  return burst_hop_;
}

uint32_t Monitor::pass_at_once(wire::Bytes frame, Port& port, uint16_t queue, uint16_t arrival_port,
                               Cycles now, Cycles stalled) {
  const auto size = static_cast<uint32_t>(frame.size());
  // Only the copy is written. The peer may change the original, so each length is read once.
  auto segment = telemetry::find_segment({const_cast<std::byte*>(frame.data()), size});
  if (!segment || is_weirs(*segment, port_.traits().udp_port) ||
      agent_->ignores(*segment, arrival_port)) {
    std::byte* const room = port.reserve(queue, size);
    if (room == nullptr) return 0;
    std::memcpy(room, frame.data(), size);
    depart_at_once({room, size}, now, stalled);
    return size;
  }

  const auto header = agent_->header_in_transit(*segment);
  if (!header) return 0;
  const uint32_t longest = segment->ip + port_.mtu();
  const telemetry::Insertion insertion(*header, longest - std::min(longest, size));
  std::byte* const room = port.reserve(queue, size + insertion.bytes());
  if (room == nullptr) return 0;
  insertion.write(room, *segment, unqueued_hop(arrival_port, now, stalled));
  const uint32_t stack = segment->payload + sizeof *header;
  std::memcpy(room + stack + insertion.bytes(), frame.data() + stack, size - stack);
  agent_->count(insertion.outcome());
  return size + insertion.bytes();
}

int64_t Monitor::depart(std::span<rte_mbuf* const> frames, size_t seen, const QueueState& queue) {
  if (queue.now >= next_measurement_) measure(queue);
  contention_.begin_burst();
  for (const rte_mbuf* const frame : frames) contention_.on_frame(frame->pkt_len);
  // With INT on, trace() finds Weir's packets among the new ones, which saves parsing them twice.
  if (stamps_) stamp(agent_ ? frames.first(std::min(seen, frames.size())) : frames, queue);
  const bool traces = agent_ || (reports_ && queue.is_congested);
  return traces && seen < frames.size() ? trace(frames.subspan(seen), queue) : 0;
}

// Latency is measured to the start of the round. Hops with no queue then tie at 0, and the busiest
// of them counts as the worst.
void Monitor::stamp(std::span<rte_mbuf* const> frames, const QueueState& queue) {
  wire::Telemetry hop = stamp_;
  wire::set_queue(hop, saturated<uint32_t>(queue.standing_bytes),
                  queue.standing_bytes != 0 && contention_.is_contended());
  const uint16_t first_port = port_.traits().udp_port;
  for (const rte_mbuf* const frame : frames) {
    if (frame->data_len < kShortestStamped) continue;
    const auto segment = telemetry::find_segment(bytes_of(*frame));
    if (!segment || !(is_weirs(*segment, first_port) || is_roce(*segment))) continue;
    hop.latency_us = saturated<uint16_t>(nanoseconds(arrival_of(*frame), queue.now) / 1000);
    if (is_roce(*segment)) {
      const uint32_t written = stamp_roce(*segment, first_port, hop);
      if (written != 0) contention_.on_heeding(std::max(written, frame->pkt_len));
    } else {
      if (heeds_stamps(*segment)) contention_.on_heeding(frame->pkt_len);
      telemetry::stamp(*segment, hop, (frame->ol_flags & RTE_MBUF_F_TX_L4_MASK) != 0);
    }
  }
}

int64_t Monitor::trace(std::span<rte_mbuf* const> frames, const QueueState& queue) {
  const Cycles now = rte_rdtsc();
  wire::IntHop hop = hop_;
  hop.egress_ns += nanoseconds(hop_time_, now);
  hop.queue_bytes = saturated(queue.standing_bytes, wire::IntHop::kUnknownQueue - 1);
  const auto hop_of = [&](const rte_mbuf& frame) -> const wire::IntHop& {
    record_arrival(hop, frame.port, nanoseconds(arrival_of(frame), now));
    return hop;
  };
  if (queue.is_congested) reporter_.congested(*frames.front(), hop_of(*frames.front()));
  if (!agent_) return 0;

  int64_t grown = 0;
  const uint16_t first_port = port_.traits().udp_port;
  for (rte_mbuf* const frame : frames) {
    const auto segment = telemetry::find_segment(bytes_of(*frame));
    if (!segment) continue;
    if (is_weirs(*segment, first_port)) {
      if (stamps_) stamp({&frame, 1}, queue);
      continue;
    }
    if (stamps_ && is_roce(*segment)) stamp({&frame, 1}, queue);
    grown -= frame->pkt_len;
    agent_->depart(*frame, *segment, hop_of(*frame));
    grown += frame->pkt_len;
  }
  return grown;
}

}  // namespace weir::pipeline
