// The MAC addresses of next hops, as far as they are resolved.
#pragma once

#include <optional>

#include "dataplane/forward/lookup_table.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::forward {

class NeighbourTable {
 public:
  static constexpr uint32_t kCapacity = 4096;

  explicit NeighbourTable(Rcu& rcu) : table_("neighbours", kCapacity, rcu) {}

  std::optional<wire::Mac> find(wire::Ipv4 address) const {
    const uint64_t value = table_.find(address.value);
    if (value == LookupTable::kMissing) return std::nullopt;
    return wire::load<wire::Mac>(&value);
  }

  // The control plane calls these, and keeps within kCapacity.
  void set(wire::Ipv4 address, const wire::Mac& mac) {
    table_.insert(address.value, wire::to_integer(mac) | kPresent);
  }
  void erase(wire::Ipv4 address) {
    const uint64_t key = address.value;
    table_.erase({&key, 1});
  }

 private:
  static constexpr uint64_t kPresent = uint64_t{1} << 48;

  LookupTable table_;
};

}  // namespace weir::forward
