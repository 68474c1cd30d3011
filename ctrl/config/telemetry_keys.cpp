// The `telemetry` keys of switch and fabric files.
#include <algorithm>

#include "ctrl/config/reader.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/int/header.hpp"

namespace weir::config {
namespace {

constexpr uint32_t kMaxReportRate = 1'000'000;

std::vector<Value> few_items(const Value& value) {
  std::vector<Value> items = value.items();
  if (items.size() > kMaxListed) value.fail(fmt::format("more than the limit of {}", kMaxListed));
  return items;
}

telemetry::IntSettings read_int(const Value& value) {
  const Fields fields =
      value.fields({"dscp", "udp_port", "edge_ports", "sinks", "watch", "max_hops"});
  telemetry::IntSettings settings;
  fields.read_integer("dscp", settings.signal.dscp, 1, wire::kMaxDscp);
  fields.read_integer("udp_port", settings.signal.udp_port, 1);
  fields.read_integer("max_hops", settings.max_hops, 1);
  if (const auto ports = fields.get("edge_ports")) {
    for (const Value& port : few_items(*ports)) settings.edge_ports.push_back(port.text());
  }
  if (const auto sinks = fields.get("sinks")) {
    for (const Value& sink : few_items(*sinks)) {
      settings.sinks.push_back(sink.parse(parse_destination));
    }
  }
  if (const auto watch = fields.get("watch")) settings.watchlist = read_watchlist(*watch);
  return settings;
}

}  // namespace

std::vector<telemetry::Watch> read_watchlist(const Value& value) {
  std::vector<telemetry::Watch> watchlist;
  for (const Value& item : few_items(value)) {
    const Fields fields = item.fields({"protocol", "from", "to", "source_port", "port", "every"});
    telemetry::Watch& watch = watchlist.emplace_back();
    if (const auto protocol = fields.get("protocol")) {
      const bool is_tcp = protocol->choice({"tcp", "udp"}) == 0;
      watch.protocol = is_tcp ? wire::kProtocolTcp : wire::kProtocolUdp;
    }
    fields.read("from", watch.from, parse_destination);
    fields.read("to", watch.to, parse_destination);
    fields.read_integer("source_port", watch.source_port, 1);
    fields.read_integer("port", watch.port, 1);
    fields.read_integer("every", watch.every, 1);
  }
  return watchlist;
}

telemetry::Settings read_telemetry(const Value& value) {
  const Fields fields = value.fields({"node", "stamp", "collector", "report_rate", "int"});
  telemetry::Settings settings;
  fields.read_integer("node", settings.node, 1);
  fields.read("stamp", settings.stamps, parse_bool);
  if (const auto collector = fields.get("collector")) {
    const auto [address, port] = collector->parse(parse_socket);
    if (address.value == 0 || port == 0) collector->fail("needs an address and port other than 0");
    settings.collector = {address, port.value_or(telemetry::kDefaultReportPort)};
  }
  fields.read_integer("report_rate", settings.reports_per_second, 1, kMaxReportRate);
  if (const auto in_band = fields.get("int")) {
    if (in_band->is_map()) {
      settings.in_band = read_int(*in_band);
    } else if (in_band->parse(parse_bool)) {
      settings.in_band.emplace();
    }
  }
  return settings;
}

void check_telemetry(const SwitchConfig& config) {
  const auto& in_band = config.telemetry.in_band;
  if (!in_band) return;
  Words ports;
  for (const Port& port : config.ports) ports.emplace_back(port.name);
  for (const std::string& name : in_band->edge_ports) {
    require(std::ranges::count(ports, name) != 0, {"telemetry", "int", "edge_ports"},
            fmt::format("there is no port {}{}", quote(name), suggest(name, ports)));
  }
  if (!in_band->watchlist.empty()) {
    require(!in_band->edge_ports.empty(), {"telemetry", "int", "watch"},
            "needs 'edge_ports', the ports by which the watched packets come in");
    require(!in_band->sinks.empty(), {"telemetry", "int", "watch"},
            "needs 'sinks', the networks before which another switch takes INT out again");
  }
  const auto& collector = config.telemetry.collector;
  require(!collector || collector->port != in_band->signal.udp_port,
          {"telemetry", "int", "udp_port"},
          "is the collector's too, so reports would pass for INT");
}

}  // namespace weir::config
