#include "tools/weir/lab/switch_settings.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::lab {
namespace {

config::Port make_port(const Layout& layout, NodeId id, const Layout::Interface& interface) {
  const Fabric::Link& link = layout.fabric().links[interface.link];
  config::Port port{.name = interface.name, .mtu = link.mtu};
  if (layout.node(id).role == Fabric::Role::kHost) {
    // A socket port lets the host's own ranks reach this switch, and share the link with it.
    port.kind = config::PortKind::kSocket;
    port.socket_address = interface.address->address;
    return port;
  }
  port.kind = config::PortKind::kInterface;
  port.device = interface.name;
  port.queue.rate_bps = link.rate_bps;
  if (!interface.is_bridged) port.address = interface.address;
  if (layout.is_endpoint(id)) {
    port.mode = config::PortMode::kEndpoint;
    const std::vector<Layout::Route> routes = layout.routes_from(interface);
    if (!routes.empty()) port.gateway = routes.front().via.front();
  }
  return port;
}

config::Dpu dpu_settings(const Layout& layout, NodeId id) {
  config::Dpu dpu;
  for (const Layout::Interface& interface : layout.interfaces(id)) {
    const NodeId peer = layout.fabric().links[interface.link].other_end(id);
    if (layout.node(peer).role == Fabric::Role::kHost) {
      dpu.hosts.push_back({interface.name});
    } else {
      dpu.uplink = interface.name;
    }
  }
  return dpu;
}

std::vector<Layout::Route> routes_for(const Layout& layout, NodeId id) {
  if (layout.is_dpu(id)) return layout.routes_from(layout.interfaces(id).front());
  return layout.is_router(id) ? layout.routes_of(id) : std::vector<Layout::Route>();
}

telemetry::Settings telemetry_settings(const Layout& layout, NodeId id) {
  const Fabric::Telemetry& wanted = layout.fabric().telemetry;
  telemetry::Settings settings{.node = static_cast<uint16_t>(Fabric::telemetry_id(id)),
                               .stamps = wanted.stamps};
  if (wanted.collector) {
    settings.collector = {layout.addresses(*wanted.collector).at(0), telemetry::kDefaultReportPort};
  }
  if (wanted.watchlist.empty() || layout.node(id).role != Fabric::Role::kSwitch) return settings;

  telemetry::IntSettings& in_band = settings.in_band.emplace();
  for (const Layout::Interface& interface : layout.interfaces(id)) {
    const NodeId peer = layout.fabric().links[interface.link].other_end(id);
    if (layout.node(peer).role != Fabric::Role::kSwitch)
      in_band.edge_ports.push_back(interface.name);
  }
  if (!in_band.edge_ports.empty()) {
    in_band.sinks = {{.length = 0}};  // Every way out of the switches is an edge port.
    in_band.watchlist = wanted.watchlist;
  }
  return settings;
}

}  // namespace

config::SwitchConfig switch_settings(const Layout& layout, NodeId id,
                                     const std::string& management_socket) {
  const Fabric::Node& node = layout.node(id);
  // Hugepages and DPDK's telemetry socket belong to the whole machine.
  config::SwitchConfig settings{.name = node.name,
                                .hugepages = config::Hugepages::kOff,
                                .management = {.socket = management_socket, .telemetry = false}};
  if (node.memory_bytes != 0 || !node.aggregates())
    settings.aggregation.memory_bytes = node.memory_bytes;
  // A slot's size follows the largest chunk, so one that no link carries would waste memory.
  settings.aggregation.max_chunk_bytes = wire::kMinChunkBytes;
  for (const Layout::Interface& interface : layout.interfaces(id)) {
    settings.aggregation.max_chunk_bytes =
        std::max(settings.aggregation.max_chunk_bytes,
                 wire::chunk_bytes_for_mtu(layout.fabric().links[interface.link].mtu));
    settings.ports.push_back(make_port(layout, id, interface));
    if (interface.is_bridged) settings.bridge.addresses = {{.address = *interface.address}};
  }
  for (Layout::Route& route : routes_for(layout, id)) {
    route.via.resize(std::min<size_t>(route.via.size(), config::kMaxNextHops));
    settings.routes.push_back({route.to, route.via});
  }
  if (layout.is_dpu(id)) settings.dpu = dpu_settings(layout, id);
  settings.telemetry = telemetry_settings(layout, id);
  try {
    return config::resolve(settings);
  } catch (const config::Error& error) {
    throw config::Error(fmt::format("node {} cannot run a switch: {}", node.name, error.what()));
  }
}

}  // namespace weir::lab
