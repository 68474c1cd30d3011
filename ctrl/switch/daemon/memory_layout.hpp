// Which pools a switch needs, on which NUMA nodes.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/switch/daemon/machine.hpp"
#include "dataplane/buffer/pools.hpp"

namespace weir::control {

// A NIC receives into its own node's pools, and a pinned core uses its own node's.
struct MemoryLayout {
  struct Node {
    int numa_node = SOCKET_ID_ANY;
    pipeline::Pools::Sizes sizes;
  };

  static MemoryLayout on(const Machine& machine, const config::SwitchConfig& config);
  // `of_cores` is the NUMA node of each pinned core, and `of_nics` that of each NIC, by port.
  explicit MemoryLayout(const config::SwitchConfig& config, const std::vector<int>& of_cores = {},
                        const std::map<uint16_t, int>& of_nics = {});

  std::vector<Node> nodes;
  // Indices into `nodes`.
  std::vector<size_t> node_of_core;
  std::vector<size_t> node_of_port;
};

}  // namespace weir::control
