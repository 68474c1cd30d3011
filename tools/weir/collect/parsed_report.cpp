#include "tools/weir/collect/parsed_report.hpp"

#include <nlohmann/json.hpp>

#include "dataplane/telemetry/in_band.hpp"

namespace weir::collect {
namespace {

using Json = nlohmann::ordered_json;
using wire::IntHeader;
using wire::IntHop;
using wire::TelemetryReport;

bool read_stack(const telemetry::Segment& segment, telemetry::Signal signal, ParsedReport& parsed) {
  const auto header = find_int(segment, signal);
  if (!header) return false;
  if (uses_port(segment, signal)) parsed.destination.port = header->saved;
  parsed.hops_exceeded = (header->flags & IntHeader::kHopsExceeded) != 0;
  parsed.mtu_exceeded = (header->flags & IntHeader::kMtuExceeded) != 0;
  const std::byte* const stack = segment.frame + segment.payload + sizeof(IntHeader);
  for (size_t hop = header->stack_words() / header->hop_words(); hop-- != 0;) {
    parsed.hops.push_back(
        wire::read_hop(stack + 4 * hop * header->hop_words(), header->instructions));
  }
  return true;
}

Json describe(const IntHop& hop, const Names& names) {
  constexpr IntHop kAbsent;
  Json json = Json::object();
  const auto add = [&](const char* key, auto field) {
    if (hop.*field != kAbsent.*field) json[key] = hop.*field;
  };
  add("node", &IntHop::node);
  if (hop.node - 1 < names.size()) json["name"] = names[hop.node - 1];
  add("ingress_port", &IntHop::ingress_port);
  add("egress_port", &IntHop::egress_port);
  add("latency_ns", &IntHop::latency_ns);
  add("queue_bytes", &IntHop::queue_bytes);
  add("ingress_ns", &IntHop::ingress_ns);
  add("egress_ns", &IntHop::egress_ns);
  if (hop.utilisation != kAbsent.utilisation) {
    json["utilisation"] = static_cast<double>(hop.utilisation) / IntHop::kFullUtilisation;
  }
  return json;
}

}  // namespace

std::optional<ParsedReport> interpret(const TelemetryReport& report, telemetry::Signal signal) {
  if (report.packet.size() < sizeof(wire::Ipv4Header)) return std::nullopt;
  const auto ip = wire::load<wire::Ipv4Header>(report.packet.data());
  ParsedReport parsed{
      .protocol = ip.protocol, .source = {{ip.source}}, .destination = {{ip.destination}}};
  if ((report.flags & TelemetryReport::kDropped) != 0) {
    parsed.kind = ParsedReport::Kind::kDrop;
    const bool is_known = report.drop_reason < wire::kDropReasons.size();
    parsed.reason = wire::kDropReasons.at(is_known ? report.drop_reason : 0);
  } else if ((report.flags & TelemetryReport::kCongestedQueue) != 0) {
    parsed.kind = ParsedReport::Kind::kQueue;
  }

  std::vector<std::byte> packet(report.packet.begin(), report.packet.end());
  if (const auto segment = telemetry::find_segment(packet, 0)) {
    parsed.source.port = segment->source_port();
    parsed.destination.port = segment->destination_port();
    const bool has_stack =
        (report.flags & TelemetryReport::kTrackedFlow) != 0 && is_signalled(*segment, signal);
    if (has_stack && !read_stack(*segment, signal, parsed)) return std::nullopt;
  }
  // A sink may have put its record in the stack instead.
  if (report.fields != 0 || parsed.hops.empty()) parsed.hops.push_back(report.hop);
  return parsed;
}

std::string to_json_line(const ParsedReport& parsed, uint32_t sequence, const Names& names) {
  constexpr std::array kKinds = {"path", "queue", "drop"};
  Json json = {{"version", 1},
               {"kind", kKinds.at(static_cast<size_t>(parsed.kind))},
               {"sequence", sequence},
               {"protocol", parsed.protocol},
               {"source", wire::to_string(parsed.source.address)},
               {"source_port", parsed.source.port},
               {"destination", wire::to_string(parsed.destination.address)},
               {"destination_port", parsed.destination.port},
               {"hops_exceeded", parsed.hops_exceeded},
               {"mtu_exceeded", parsed.mtu_exceeded}};
  if (parsed.kind == ParsedReport::Kind::kDrop) json["reason"] = parsed.reason;
  for (const IntHop& hop : parsed.hops) json["hops"].push_back(describe(hop, names));
  return json.dump() + '\n';
}

}  // namespace weir::collect
