#include "ctrl/switch/manage/table_manager.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "ctrl/switch/manage/port_manager.hpp"
#include "ctrl/switch/net/network_service.hpp"
#include "dataplane/base/text.hpp"

namespace weir::control {

std::vector<MacView> TableManager::macs() const {
  const std::lock_guard lock(network_.mutex());
  return dataplane_.macs.rows();
}

void TableManager::add_mac(uint16_t vlan, const wire::Mac& mac, uint16_t port) {
  const std::lock_guard lock(network_.mutex());
  const forward::Attachment& attachment = dataplane_.topology.port(port_at(dataplane_, port).id());
  if (vlan == 0 || vlan > config::kMaxVlan || attachment.vlan_of(vlan) == 0) {
    throw std::invalid_argument(
        fmt::format("port {} does not bridge VLAN {}", attachment.name, vlan));
  }
  if (wire::is_group(mac)) {
    throw std::invalid_argument(wire::to_string(mac) + " is a group address");
  }
  if (!dataplane_.macs.add(vlan, mac, port, true)) {
    throw std::invalid_argument(
        fmt::format("the table is full, at {} MACs", config_.bridge.max_macs));
  }
}

void TableManager::delete_mac(uint16_t vlan, const wire::Mac& mac) {
  const std::lock_guard lock(network_.mutex());
  if (!dataplane_.macs.erase(vlan, mac)) {
    throw std::invalid_argument(
        fmt::format("there is no {} in VLAN {}", wire::to_string(mac), vlan));
  }
}

void TableManager::flush_macs() {
  const std::lock_guard lock(network_.mutex());
  dataplane_.macs.flush();
}

std::vector<config::Route> TableManager::static_routes() const {
  const std::lock_guard lock(network_.mutex());
  return routes_;
}

std::vector<RouteView> TableManager::routes() const {
  const std::lock_guard lock(network_.mutex());
  std::vector<RouteView> views;
  for (const forward::Interface& interface : dataplane_.topology.interfaces()) {
    views.push_back({.to = forward::network_of(interface.address), .interface = interface.name});
  }
  for (const auto& [to, via] : routes_) views.push_back({to, via});
  return views;
}

void TableManager::add_route(const config::Route& route) {
  const std::lock_guard lock(network_.mutex());
  config::SwitchConfig changed = config_;
  changed.routes = routes_;
  std::erase_if(changed.routes, [&](const config::Route& old) { return old.to == route.to; });
  changed.routes.push_back(route);
  changed = resolve_or_reject(std::move(changed));
  network_.set_route(route);
  routes_ = std::move(changed.routes);
}

void TableManager::delete_route(const wire::Prefix& to) {
  const std::lock_guard lock(network_.mutex());
  if (std::erase_if(routes_, [&](const auto& route) { return route.to == to; }) == 0) {
    throw std::invalid_argument("no route to " + wire::to_string(to) + " was added");
  }
  dataplane_.routes->erase(forward::network_of(to));
}

void TableManager::set_routes(const std::vector<config::Route>& wanted) {
  const std::lock_guard lock(network_.mutex());
  try {
    change_routes(routes_, wanted);
  } catch (const std::invalid_argument&) {
    change_routes(wanted, routes_);
    throw;
  }
  routes_ = wanted;
}

// New routes come before old ones go, so that no packet finds neither.
void TableManager::change_routes(const std::vector<config::Route>& from,
                                 const std::vector<config::Route>& to) {
  std::map<wire::Prefix, const config::Route*> old;
  for (const config::Route& route : from) old.emplace(route.to, &route);
  for (const config::Route& route : to) {
    const auto known = old.extract(route.to);
    if (!known || *known.mapped() != route) network_.set_route(route);
  }
  for (const auto& [prefix, route] : old) dataplane_.routes->erase(forward::network_of(prefix));
}

std::vector<NeighbourView> TableManager::neighbours() const {
  const std::lock_guard lock(network_.mutex());
  return network_.neighbours().views(Clock::now());
}

void TableManager::add_neighbour(wire::Ipv4 address, const wire::Mac& mac) {
  const std::lock_guard lock(network_.mutex());
  network_.neighbours().add_static(address, mac, Clock::now());
}

void TableManager::delete_neighbour(wire::Ipv4 address) {
  const std::lock_guard lock(network_.mutex());
  network_.neighbours().erase(address);
}

void TableManager::set_pins(uint64_t key, const std::vector<Pin>& pins) {
  const std::lock_guard lock(network_.mutex());
  network_.pins().set(key, pins, Clock::now());
}

std::vector<uint64_t> TableManager::pinned_trees() const {
  const std::lock_guard lock(network_.mutex());
  return network_.pins().keys();
}

}  // namespace weir::control
