// Shapes of network.
#pragma once

#include <functional>
#include <vector>

#include "tests/sim/network.hpp"

namespace weir::sim {

// Hosts and the nodes for Weir's switches, each on one link to an ordinary switch.
struct Star {
  Star(Network& network, size_t host_count, size_t switch_count,
       const std::function<LinkModel()>& make_link)
      : hub(network.add_node()) {
    for (size_t i = 0; i < host_count + switch_count; ++i) {
      const Node node = network.add_node();
      network.connect(node, hub, make_link());
      (i < host_count ? hosts : switches).push_back(node);
    }
  }

  Node hub;
  std::vector<Node> hosts;
  std::vector<Node> switches;
};

}  // namespace weir::sim
