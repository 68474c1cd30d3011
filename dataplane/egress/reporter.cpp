#include "dataplane/egress/reporter.hpp"

#include <algorithm>

#include "dataplane/telemetry/in_band.hpp"

namespace weir::pipeline {
namespace {

using wire::TelemetryReport;

constexpr Cycles kBurstReports = 64;

}  // namespace

uint64_t nanoseconds_since_1970() {
  const Duration since = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<uint64_t>(since.count());
}

Reporter::Reporter(const telemetry::Settings& settings, const Pools& pools,
                   ThreadCounters& counters, RingSet& reports, uint16_t thread,
                   GatedDoorbell& doorbell)
    : settings_(settings),
      pools_(pools),
      counters_(counters),
      reports_(reports),
      thread_(thread),
      doorbell_(doorbell),
      interval_(rte_get_tsc_hz() / settings.reports_per_second) {}

bool Reporter::may_send(Kind kind) {
  if (!settings_.collector) return false;
  const Cycles now = rte_rdtsc();
  Cycles& paid_until = paid_until_.at(kind);
  if (paid_until >= now + kBurstReports * interval_) {
    counters_.count(Event::kReportSuppressed);
    return false;
  }
  paid_until = std::max(paid_until, now) + interval_;
  return true;
}

void Reporter::tracked(const rte_mbuf& frame, const wire::IntHop& hop) {
  if (!may_send(kTracked)) return;
  send(frame, {.flags = TelemetryReport::kTrackedFlow, .fields = wire::kIntMeasured, .hop = hop});
}

void Reporter::congested(const rte_mbuf& frame, const wire::IntHop& hop) {
  if (!may_send(kCongested)) return;
  send(frame,
       {.flags = TelemetryReport::kCongestedQueue, .fields = wire::kIntMeasured, .hop = hop});
}

void Reporter::dropped(const rte_mbuf& frame, Drop reason, uint16_t from, uint16_t to) {
  if (!settings_.collector) return;
  const auto& reasons = wire::kDropReasons;
  const auto code = static_cast<size_t>(
      std::ranges::find(reasons, kDropNames.at(static_cast<size_t>(reason))) - reasons.begin());
  if (code == reasons.size() || !may_send(kDropped)) return;
  send(frame, {.flags = TelemetryReport::kDropped,
               .drop_reason = static_cast<uint8_t>(code),
               .fields = wire::kIntPorts | wire::kIntIngressTime,
               .hop = {.node = settings_.node,
                       .ingress_port = from,
                       .egress_port = to,
                       .ingress_ns = nanoseconds_since_1970()}});
}

// A report quotes the packet's headers and INT, and none of its payload.
void Reporter::send(const rte_mbuf& frame, TelemetryReport report) {
  const std::span<std::byte> bytes = bytes_of(frame);
  const auto link = wire::parse_link(bytes);
  if (!link || link->type != wire::kEtherTypeIpv4) return;
  size_t end = link->bytes + sizeof(wire::Ipv4Header);
  if (end > bytes.size()) return;
  if (const auto segment = telemetry::find_segment(bytes, link->bytes)) {
    // Never report on a report, which would cause a loop.
    const wire::Endpoint to{{segment->ip_header().destination}, segment->destination_port()};
    if (segment->is_udp && to == settings_.collector) return;
    end = segment->payload;
    if (settings_.in_band && is_signalled(*segment, settings_.in_band->signal)) {
      if (const auto header = find_int(*segment, settings_.in_band->signal)) {
        end += header->bytes();
        report.flags |= TelemetryReport::kTrackedFlow;
      }
    }
  }
  report.packet = bytes.first(end).subspan(link->bytes);

  Packet message = pools_.allocate(wire::report_bytes(report));
  if (message && !is_low(*message->pool)) {
    wire::write_report(bytes_of(*message).data(), report);
    if (reports_.post(thread_, std::move(message))) return doorbell_.ring();
  }
  counters_.count(Event::kReportSuppressed);
}

}  // namespace weir::pipeline
