// Finds the path to a parent aggregator, which is the only peer that a switch contacts first.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/switch/net/neighbours.hpp"

namespace weir::control {

class PathFinder {
 public:
  PathFinder(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
             Neighbours& neighbours, std::mutex& network_mutex)
      : ports_(config.ports),
        dataplane_(dataplane),
        neighbours_(neighbours),
        network_mutex_(network_mutex) {}

  // `via` is the next hop, or one of the switch's own addresses to name the way out.
  // Returns nothing until ARP has an answer, or while another thread holds the network's lock. The
  // caller holds the jobs' lock, so it must retry and not wait.
  std::optional<wire::Path> find(const wire::Endpoint& to, std::optional<wire::Ipv4> via, Time now);
  // Learns the neighbours of endpoint ports, which the router's neighbour table does not cover.
  void learn(uint16_t port, const wire::Arp& arp, Time now);

 private:
  struct Peer {
    std::optional<wire::Mac> mac;
    Time known_since;  // The time of the ARP reply, or of the last request if none came.
  };

  std::optional<uint16_t> endpoint_for(wire::Ipv4 hop) const;
  std::optional<wire::Path> from_endpoint(uint16_t id, const wire::Endpoint& to, wire::Ipv4 hop,
                                          Time now);
  std::optional<wire::Path> through(const forward::NextHop& hop, const wire::Endpoint& to,
                                    Time now);

  const std::vector<config::Port> ports_;
  pipeline::Dataplane& dataplane_;
  Neighbours& neighbours_;
  std::mutex& network_mutex_;
  std::map<std::pair<uint16_t, wire::Ipv4>, Peer> peers_;  // By port and address.
};

}  // namespace weir::control
