// A switch's management of MACs, routes and neighbours.
#include <algorithm>
#include <stdexcept>

#include "ctrl/switch/switch_parts.hpp"
#include "dataplane/base/text.hpp"

namespace weir {

std::vector<MacView> Switch::macs() const {
  const auto locked = parts_->lock();
  std::vector<MacView> views;
  for (const auto& [vlan, mac, station, age] : parts_->dataplane.macs.entries()) {
    views.push_back({vlan, mac, station.port, station.is_static, age});
  }
  return views;
}

void Switch::add_mac(uint16_t vlan, const wire::Mac& mac, uint16_t port) {
  const auto locked = parts_->lock();
  const forward::Attachment& attachment = parts_->dataplane.topology.port(parts_->port(port).id());
  if (vlan == 0 || vlan > config::kMaxVlan || attachment.vlan_of(vlan) == 0) {
    throw std::invalid_argument(
        fmt::format("port {} does not bridge VLAN {}", attachment.name, vlan));
  }
  if (wire::is_group(mac)) {
    throw std::invalid_argument(wire::to_string(mac) + " is a group address");
  }
  if (!parts_->dataplane.macs.add(vlan, mac, port, true)) {
    throw std::invalid_argument(
        fmt::format("the table is full, at {} MACs", parts_->config.bridge.max_macs));
  }
}

void Switch::delete_mac(uint16_t vlan, const wire::Mac& mac) {
  const auto locked = parts_->lock();
  if (!parts_->dataplane.macs.erase(vlan, mac)) {
    throw std::invalid_argument(
        fmt::format("there is no {} in VLAN {}", wire::to_string(mac), vlan));
  }
}

void Switch::flush_macs() {
  const auto locked = parts_->lock();
  parts_->dataplane.macs.flush();
}

std::vector<RouteView> Switch::routes() const {
  const auto locked = parts_->lock();
  std::vector<RouteView> views;
  for (const forward::Interface& interface : parts_->dataplane.topology.interfaces()) {
    views.push_back({.to = forward::network_of(interface.address), .interface = interface.name});
  }
  for (const auto& [to, via] : parts_->config.routes) views.push_back({to, via});
  return views;
}

void Switch::add_route(const config::Route& route) {
  const auto locked = parts_->lock();
  config::SwitchConfig changed = parts_->config;
  std::erase_if(changed.routes, [&](const config::Route& old) { return old.to == route.to; });
  changed.routes.push_back(route);
  changed = resolve_or_reject(std::move(changed));
  parts_->network.set_route(route);
  parts_->config.routes = std::move(changed.routes);
}

void Switch::delete_route(const wire::Prefix& to) {
  const auto locked = parts_->lock();
  if (std::erase_if(parts_->config.routes, [&](const auto& route) { return route.to == to; }) ==
      0) {
    throw std::invalid_argument("no route to " + wire::to_string(to) + " was added");
  }
  parts_->dataplane.routes->erase(forward::network_of(to));
}

std::vector<NeighbourView> Switch::neighbours() const {
  const auto locked = parts_->lock();
  return parts_->network.neighbours().views(Parts::now());
}

void Switch::add_neighbour(wire::Ipv4 address, const wire::Mac& mac) {
  const auto locked = parts_->lock();
  parts_->network.neighbours().add_static(address, mac, Parts::now());
}

void Switch::delete_neighbour(wire::Ipv4 address) {
  const auto locked = parts_->lock();
  parts_->network.neighbours().erase(address);
}

}  // namespace weir
