// What each port is for, and which addresses are the switch's own. Fixed once the switch runs.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataplane/wire/net/address.hpp"

namespace weir::forward {

inline constexpr size_t kVlanCount = 4096;

enum class Mode : uint8_t { kEndpoint, kBridge, kRouted };

struct Attachment {
  std::string name;
  Mode mode = Mode::kEndpoint;
  wire::Mac mac;
  std::optional<wire::Prefix> address;  // 0.0.0.0 stands for every address.
  uint16_t untagged_vlan = 0;           // 0 for none.
  std::bitset<kVlanCount> tagged_vlans;

  // The VLAN of a frame that comes with this tag, or 0 if the port does not carry it.
  uint16_t vlan_of(uint16_t tag) const {
    if (tag == 0 || tag == untagged_vlan) return untagged_vlan;
    return tagged_vlans[tag] ? tag : 0;
  }
  uint16_t tag_for(uint16_t vlan) const { return vlan == untagged_vlan ? 0 : vlan; }
};

// A network that the switch routes to: that of a routed port, or one in a VLAN of the bridge.
struct Interface {
  std::string name;
  wire::Prefix address;
  wire::Mac mac;
  uint16_t vlan = 0;  // 0 for a routed port.
  uint16_t port = 0;
};

struct VlanAddress {
  uint16_t vlan = 0;
  wire::Prefix address;
};

class Topology {
 public:
  Topology(std::vector<Attachment> ports, const std::vector<VlanAddress>& vlan_addresses,
           bool is_transparent = false);

  const Attachment& port(uint16_t id) const { return ports_[id]; }
  std::span<const Interface> interfaces() const { return interfaces_; }
  std::span<const uint16_t> members(uint16_t vlan) const { return members_[vlan]; }
  bool has_address_in(uint16_t vlan) const { return addressed_vlans_[vlan]; }
  // A transparent bridge, as on a DPU, changes no tag and also passes link-local frames.
  bool is_transparent() const { return is_transparent_; }
  // All bridge ports use the first one's MAC.
  const wire::Mac& bridge_mac() const { return bridge_mac_; }
  const wire::Mac& own_mac(uint16_t id) const {
    return ports_[id].mode == Mode::kBridge ? bridge_mac_ : ports_[id].mac;
  }

  // Whether a packet to this address that came by this port is for the switch itself.
  bool is_own(uint16_t id, wire::Ipv4 address) const;
  // Whether ARP should answer for the address, which must be on the network that asks. `vlan` is 0
  // off the bridge.
  bool answers_for(uint16_t id, uint16_t vlan, wire::Ipv4 address) const;
  // Returns the interface whose network contains the address.
  std::optional<uint16_t> interface_to(wire::Ipv4 address) const;
  // Returns the first interface on this port and VLAN, or null.
  const Interface* interface_at(uint16_t id, uint16_t vlan) const;
  static bool is_at(const Interface& interface, uint16_t id, uint16_t vlan) {
    return interface.vlan == vlan && (vlan != 0 || interface.port == id);
  }

 private:
  std::vector<Attachment> ports_;
  std::vector<Interface> interfaces_;
  std::vector<std::vector<uint16_t>> members_;
  std::bitset<kVlanCount> addressed_vlans_;
  bool is_transparent_;
  wire::Mac bridge_mac_;
  std::vector<wire::Ipv4> routed_addresses_;  // Sorted, like the next.
  std::vector<wire::Ipv4> all_addresses_;     // Empty if any address will do.
};

}  // namespace weir::forward
