// Shortest paths by hop count. Only switches and bridges lie between a path's ends.
#pragma once

#include <vector>

#include "ctrl/plan/model/network.hpp"

namespace weir::plan {

class Hops {
 public:
  static constexpr uint32_t kFar = 10'000;  // There is no path.

  explicit Hops(const Network& network);

  uint32_t between(NodeId from, NodeId to) const {
    if (index_[from] == kNone || index_[to] == kNone) return with_host(from, to);
    return table_[size_t{index_[to]} * count_ + index_[from]];
  }
  // The ports of `from` that lead one hop nearer to `to`.
  std::vector<Network::Port> towards(NodeId from, NodeId to) const;
  // The least crowded of the shortest paths. Adds `rate` along it to `used`, which is by resource.
  Flow route(NodeId from, NodeId to, double rate, std::vector<double>& used) const;

 private:
  uint32_t with_host(NodeId from, NodeId to) const;

  const Network& network_;
  size_t count_ = 0;
  std::vector<uint32_t> index_;  // By node; kNone for a host.
  std::vector<uint16_t> table_;
};

// A congestion cost: the fourth power of utilisation, so a search relieves the fullest first.
inline double crowding(double used, double capacity) {
  const double share = used / (capacity + 1e-9);
  return (share * share) * (share * share);
}

}  // namespace weir::plan
