// Shows and changes the forwarding tables, under the network service's lock.
#pragma once

#include <cstdint>
#include <vector>

#include "ctrl/api/tree_views.hpp"
#include "ctrl/switch/daemon/assembly.hpp"
#include "ctrl/switch/views.hpp"

namespace weir::control {

class NetworkService;

class TableManager {
 public:
  TableManager(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
               NetworkService& network)
      : config_(config), dataplane_(dataplane), network_(network), routes_(config.routes) {}

  std::vector<MacView> macs() const;
  void add_mac(uint16_t vlan, const wire::Mac& mac, uint16_t port);  // The entry is static.
  void delete_mac(uint16_t vlan, const wire::Mac& mac);
  void flush_macs();  // Static entries stay.

  std::vector<config::Route> static_routes() const;
  std::vector<RouteView> routes() const;       // Connected networks, and then the static routes.
  void add_route(const config::Route& route);  // Replaces a route to the same prefix.
  void delete_route(const wire::Prefix& to);
  // Replaces all static routes by these, which have passed the config's checks.
  void set_routes(const std::vector<config::Route>& wanted);

  std::vector<NeighbourView> neighbours() const;
  void add_neighbour(wire::Ipv4 address, const wire::Mac& mac);  // The entry is static.
  void delete_neighbour(wire::Ipv4 address);

  // Replaces the pins of the tree with this key. The tree need not aggregate on this switch.
  void set_pins(uint64_t key, const std::vector<Pin>& pins);
  std::vector<uint64_t> pinned_trees() const;

 private:
  void change_routes(const std::vector<config::Route>& from, const std::vector<config::Route>& to);

  const config::SwitchConfig& config_;
  pipeline::Dataplane& dataplane_;
  NetworkService& network_;
  std::vector<config::Route> routes_;
};

}  // namespace weir::control
