// One of the kernel's network interfaces, such as that of a NIC which DPDK shares with it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dataplane/wire/net/address.hpp"

namespace weir {

// Each call asks the kernel, so keep them off the packet path. Any thread may call.
class KernelInterface {
 public:
  explicit KernelInterface(std::string name) : name_(std::move(name)) {}
  static std::optional<KernelInterface> with_index(unsigned index);
  // The interfaces that have an address in this network.
  static std::vector<KernelInterface> all_in(const wire::Prefix& network);

  const std::string& name() const { return name_; }
  uint32_t mtu() const;  // 0 if the interface is gone.
  std::vector<wire::Ipv4> addresses() const;
  bool has(wire::Ipv4 address) const;
  // Whether it has an address beyond IPv6's link-local one, or a bridge, bond or VLAN on top.
  bool is_in_use() const;

  // Both return whether the kernel agreed, and set errno if not.
  bool set_mtu(uint32_t mtu) const;
  bool set_up(bool up) const;

  // Has the kernel find or confirm a neighbour's MAC address, and does not wait for that.
  void solicit(wire::Ipv4 address) const;
  std::optional<wire::Mac> neighbour(wire::Ipv4 address) const;

 private:
  std::string name_;
};

}  // namespace weir
