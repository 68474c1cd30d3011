// Longest-prefix match over IPv4, with equal-cost next hops.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "dataplane/wire/net/address.hpp"

struct rte_fib;

namespace weir::forward {

class Rcu;

struct NextHop {
  uint16_t interface = 0;  // An index into the topology's interfaces.
  wire::Ipv4 address;      // In a route, zeros stand for the destination itself.
};

inline wire::Prefix network_of(const wire::Prefix& prefix) {
  return {{prefix.address.value & prefix.mask()}, prefix.length};
}

class RouteTable {
 public:
  static constexpr uint32_t kCapacity = 4096;
  // The table's size in DPDK's heap.
  static constexpr uint64_t kHeapBytes = uint64_t{40} << 20;

  using NextHops = std::vector<NextHop>;

  explicit RouteTable(Rcu& rcu);
  ~RouteTable();
  RouteTable(const RouteTable&) = delete;
  RouteTable& operator=(const RouteTable&) = delete;

  // Cores call this. Their lookups may miss an existing route while another is being deleted; the
  // control plane's are exact.
  std::optional<NextHop> find(wire::Ipv4 destination, uint32_t flow_hash) const;

  // The control plane calls these. `to` must have no host bits. set() returns false if the table is
  // full.
  bool set(const wire::Prefix& to, NextHops hops);
  void erase(const wire::Prefix& to);

 private:
  struct Route {
    uint16_t index = 0;
    std::unique_ptr<const NextHops> hops;
  };

  rte_fib* fib_ = nullptr;
  std::array<std::atomic<const NextHops*>, kCapacity + 2> published_{};
  Rcu& rcu_;
  std::map<wire::Prefix, Route> routes_;
  std::vector<uint16_t> free_indices_;
};

}  // namespace weir::forward
