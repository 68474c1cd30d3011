// Nodes, the links between them in any shape, and datagrams that take the shortest way.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "tests/sim/link.hpp"
#include "tests/sim/scheduler.hpp"

namespace weir::sim {

using Node = uint16_t;

constexpr wire::Ipv4 address_of(Node node) { return {0x0a000000U + node}; }
// NAT may give a node further addresses.
constexpr wire::Ipv4 alias_of(Node node, uint8_t number) {
  return {address_of(node).value + (uint32_t{number} << 16)};
}
constexpr Node node_of(wire::Ipv4 address) { return static_cast<Node>(address.value); }
// A key for hash tables.
constexpr uint64_t number_of(wire::Endpoint endpoint) {
  return uint64_t{endpoint.address.value} << 16 | endpoint.port;
}

class Network {
 public:
  using Receiver = std::function<void(Datagram&&)>;

  Network(Scheduler& scheduler, Random random) : scheduler_(scheduler), random_(random) {}

  // The shape must be complete before the first datagram is sent.
  Node add_node();
  void connect(Node a, Node b, const LinkModel& model);

  // The link by which `from` reaches `to`. Each node has a clean one to itself.
  Link& first_link(Node from, Node to);

  void bind(wire::Endpoint endpoint, Receiver receiver);
  // The node's kernel refuses what comes to a port that has been closed, if `refuses`.
  void close(wire::Endpoint endpoint, bool refuses);
  // Binds a port that the node has never used.
  wire::Endpoint bind_any(Node node, Receiver receiver) {
    return bind_any(address_of(node), std::move(receiver));
  }
  wire::Endpoint bind_any(wire::Ipv4 address, Receiver receiver);
  uint16_t unused_port() { return next_port_++; }
  // For checks: names a process that has several ports by its first.
  void add_to_process(wire::Endpoint port, wire::Endpoint first) {
    processes_[number_of(port)] = first;
  }
  wire::Endpoint process_of(wire::Endpoint port) const {
    const auto found = processes_.find(number_of(port));
    return found != processes_.end() ? found->second : port;
  }
  void send(Datagram datagram);
  // No datagram is on its way.
  bool is_idle() const { return in_flight_.empty(); }

  Scheduler& scheduler() { return scheduler_; }

 private:
  struct Edge {
    Node peer;
    Link* link;
  };

  const Edge& next_edge(Node from, Node to);
  void cross(const Edge& edge, Datagram&& datagram);
  void forward(Node at, Datagram&& datagram);

  Scheduler& scheduler_;
  Random random_;
  std::deque<Link> links_;
  std::vector<std::vector<Edge>> edges_;    // By node.
  std::vector<std::vector<Edge>> towards_;  // By destination, then by node.
  std::unordered_map<uint64_t, Receiver> receivers_;
  std::unordered_map<uint64_t, wire::Endpoint> processes_;
  Slab<Datagram> in_flight_;
  uint16_t next_port_ = 32768;
};

}  // namespace weir::sim
