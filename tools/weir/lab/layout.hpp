// A fabric as an IP network: its interfaces, addresses and routes. The same fabric always gets the
// same layout.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/config/fabric.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::lab {

using config::Fabric;
using NodeId = Fabric::NodeId;

inline constexpr size_t kMaxNodes = 512;

class Layout {
 public:
  struct Interface {
    std::string name;
    uint32_t link = 0;
    uint32_t segment = 0;
    // None on a Linux bridge. The bridged ports of a switch or DPU all have that of its bridge.
    std::optional<wire::Prefix> address;
    bool is_bridged = false;
  };

  struct Route {
    wire::Prefix to;
    uint32_t hops = 0;            // How many routers are on the way.
    std::vector<wire::Ipv4> via;  // Every nearest router.
  };

  // Throws std::runtime_error for a fabric that the lab cannot build.
  explicit Layout(Fabric fabric);

  const Fabric& fabric() const { return fabric_; }
  const Fabric::Node& node(NodeId id) const { return fabric_.nodes[id]; }
  NodeId node_count() const { return fabric_.nodes.size(); }

  // In the order of the node's links.
  const std::vector<Interface>& interfaces(NodeId id) const { return interfaces_[id]; }
  const Interface& interface_on(NodeId id, uint32_t link) const;
  std::vector<wire::Ipv4> addresses(NodeId id) const;

  bool runs_switch(NodeId id) const;
  // A switch whose links all lead to one network of Linux bridges has nothing to forward.
  bool is_endpoint(NodeId id) const;
  bool is_router(NodeId id) const;
  bool is_dpu(NodeId id) const { return node(id).role == Fabric::Role::kDpu; }
  // Whether the node has a Linux bridge. A DPU's bridge forwards whenever its switch does not.
  bool is_layer_2(NodeId id) const { return is_dpu(id) || node(id).role == Fabric::Role::kBridge; }

  // Segments that can reach each other are on one rail. Hosts do not join rails.
  uint32_t rail(const Interface& interface) const;
  // The routes from this interface's segment to every other segment of the rail.
  std::vector<Route> routes_from(const Interface& interface) const;
  // A router's routes to the segments that it is not on.
  std::vector<Route> routes_of(NodeId router) const;

 private:
  struct Gateway {
    NodeId router = 0;
    wire::Ipv4 address;
  };

  // One broadcast domain, with one /24.
  struct Segment {
    wire::Prefix network;
    std::vector<Gateway> gateways;
    std::vector<uint32_t> hops;  // The number of routers on the way to each segment.
  };

  bool is_bridged(NodeId id, uint32_t link) const;
  std::vector<uint32_t> group_links() const;
  void assign_addresses(NodeId id, std::vector<uint32_t>& used);
  void count_hops_from(uint32_t start);
  uint32_t hops_from(NodeId router, uint32_t segment) const;
  void add_next_hops(uint32_t from, uint32_t to, Route& route) const;

  Fabric fabric_;
  std::vector<std::vector<Interface>> interfaces_;
  std::vector<Segment> segments_;
};

}  // namespace weir::lab
