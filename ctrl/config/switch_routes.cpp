// Checks that the switch's own addresses and its routes fit together.
#include <algorithm>
#include <set>

#include "ctrl/config/switch_terms.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

using wire::to_string;

struct OwnAddress {
  wire::Prefix prefix;
  bool is_routed = false;  // Endpoints stay out of the routing table, so they may share a network.
  Setting setting;
};

wire::Prefix network_of(wire::Prefix prefix) {
  return {{prefix.address.value & prefix.mask()}, prefix.length};
}

bool is_host_address(wire::Prefix prefix) {
  const uint32_t first_byte = prefix.address.value >> 24;
  const uint32_t host = prefix.address.value & ~prefix.mask();
  return first_byte != 0 && first_byte != 127 && first_byte < 224 &&
         (prefix.length >= 31 || (host != 0 && host != ~prefix.mask()));
}

std::vector<OwnAddress> own_addresses(const SwitchConfig& config) {
  std::vector<OwnAddress> all;
  for (const Port& port : config.ports) {
    if (!port.address) continue;
    all.push_back({*port.address, port.mode == PortMode::kRouted, {"ports", port.name, "address"}});
  }
  require_at_most(config.bridge.addresses.size(), kMaxVlan, {"bridge", "addresses"}, "addresses");
  for (size_t i = 0; i < config.bridge.addresses.size(); ++i) {
    const BridgeAddress& own = config.bridge.addresses[i];
    const Setting setting = {"bridge", "addresses", std::to_string(i)};
    const auto carries = [&](const Port& port) {
      return port.vlan == own.vlan || std::ranges::binary_search(port.vlans, own.vlan);
    };
    require(own.vlan != 0 && (config.dpu || std::ranges::any_of(config.ports, carries)), setting,
            fmt::format("no bridge port is in VLAN {}", own.vlan));
    all.push_back({own.address, true, setting});
  }
  return all;
}

void check_addresses(const std::vector<OwnAddress>& all) {
  for (auto own = all.begin(); own != all.end(); ++own) {
    require(is_host_address(own->prefix), own->setting,
            to_string(own->prefix) + " is a network, broadcast, multicast or loopback address");
    for (auto other = all.begin(); other != own; ++other) {
      if (other->prefix.address == own->prefix.address) {
        throw SettingError(own->setting, to_string(own->prefix.address) + " is used twice");
      }
      if (own->is_routed && other->is_routed &&
          (own->prefix.contains(other->prefix.address) ||
           other->prefix.contains(own->prefix.address))) {
        throw SettingError(
            own->setting,
            fmt::format("its network overlaps that of {}; only endpoint ports may share a network",
                        to_string(other->prefix)));
      }
    }
  }
}

void check_next_hops(const Route& route, const std::vector<OwnAddress>& all,
                     const Setting& setting) {
  require(!route.via.empty() && route.via.size() <= kMaxNextHops, setting,
          fmt::format("a route has 1 to {} next hops", kMaxNextHops));
  for (const wire::Ipv4 hop : route.via) {
    const auto network = std::ranges::find_if(
        all, [&](const OwnAddress& own) { return own.is_routed && own.prefix.contains(hop); });
    const char* fault = nullptr;
    if (network == all.end()) {
      fault = " is not on the network of any routed port or bridge address";
    } else if (network->prefix.address == hop) {
      fault = " is the switch's own address";
    } else if (std::ranges::count(route.via, hop) > 1) {
      fault = " is listed twice";
    }
    if (fault != nullptr) throw SettingError(setting, to_string(hop) + fault);
  }
}

}  // namespace

void check_addresses_and_routes(const SwitchConfig& config) {
  const std::vector<OwnAddress> all = own_addresses(config);
  check_addresses(all);

  require_at_most(config.routes.size(), kMaxRoutes, {"routes"}, "routes");
  std::set<wire::Prefix> known;
  for (const OwnAddress& own : all) {
    if (own.is_routed) known.insert(network_of(own.prefix));
  }
  for (size_t i = 0; i < config.routes.size(); ++i) {
    const Route& route = config.routes[i];
    const Setting to = {"routes", std::to_string(i), "to"};
    require(route.to == network_of(route.to), to,
            fmt::format("{} has bits set past its length; did you mean '{}'?", to_string(route.to),
                        to_string(network_of(route.to))));
    require(known.insert(route.to).second, to,
            to_string(route.to) + " is attached, or already has a route; for several next hops, " +
                "make 'via' a list");
    check_next_hops(route, all, {"routes", std::to_string(i), "via"});
  }
}

}  // namespace weir::config
