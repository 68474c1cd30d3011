#include "dataplane/forward/topology.hpp"

#include <algorithm>

namespace weir::forward {

Topology::Topology(std::vector<Attachment> ports, const std::vector<VlanAddress>& vlan_addresses,
                   bool is_transparent)
    : ports_(std::move(ports)), members_(kVlanCount), is_transparent_(is_transparent) {
  for (size_t index = 0; index < ports_.size(); ++index) {
    const Attachment& port = ports_[index];
    const auto id = static_cast<uint16_t>(index);
    if (port.address) all_addresses_.push_back(port.address->address);
    if (port.address && port.mode == Mode::kRouted) {
      interfaces_.push_back({port.name, *port.address, port.mac, 0, id});
    }
    if (port.mode != Mode::kBridge) continue;
    if (bridge_mac_ == wire::Mac{}) bridge_mac_ = port.mac;
    for (uint16_t vlan = 1; vlan < kVlanCount; ++vlan) {
      if (port.vlan_of(vlan) != 0) members_[vlan].push_back(id);
    }
  }
  for (const auto& [vlan, address] : vlan_addresses) {
    interfaces_.push_back({"vlan" + std::to_string(vlan), address, bridge_mac_, vlan, 0});
    addressed_vlans_.set(vlan);
    all_addresses_.push_back(address.address);
  }
  for (const Interface& interface : interfaces_) {
    routed_addresses_.push_back(interface.address.address);
  }
  std::ranges::sort(routed_addresses_);
  std::ranges::sort(all_addresses_);
  if (!all_addresses_.empty() && all_addresses_.front().value == 0) all_addresses_.clear();
}

bool Topology::is_own(uint16_t id, wire::Ipv4 address) const {
  const Attachment& port = ports_[id];
  if (port.address && port.address->address == address) return true;
  if (port.mode != Mode::kEndpoint) {
    return std::ranges::binary_search(routed_addresses_, address);
  }
  return !port.address &&
         (all_addresses_.empty() || std::ranges::binary_search(all_addresses_, address));
}

bool Topology::answers_for(uint16_t id, uint16_t vlan, wire::Ipv4 address) const {
  if (ports_[id].mode == Mode::kEndpoint) return is_own(id, address);
  return std::ranges::any_of(interfaces_, [&](const Interface& interface) {
    return is_at(interface, id, vlan) && interface.address.address == address;
  });
}

std::optional<uint16_t> Topology::interface_to(wire::Ipv4 address) const {
  std::optional<uint16_t> best;
  for (size_t index = 0; index < interfaces_.size(); ++index) {
    const wire::Prefix& network = interfaces_[index].address;
    if (network.contains(address) &&
        (!best || network.length > interfaces_[*best].address.length)) {
      best = static_cast<uint16_t>(index);
    }
  }
  return best;
}

const Interface* Topology::interface_at(uint16_t id, uint16_t vlan) const {
  for (const Interface& interface : interfaces_) {
    if (is_at(interface, id, vlan)) return &interface;
  }
  return nullptr;
}

}  // namespace weir::forward
