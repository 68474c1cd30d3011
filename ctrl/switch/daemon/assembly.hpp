// Builds a dataplane from a config: DPDK, memory, ports and topology.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/switch/switch.hpp"
#include "dataplane/port/eswitch_offload.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {

struct Assembly {
  // Fills in what `config` left to the machine: the UDP ports, and the cores that DPDK's arguments
  // name. No thread runs yet.
  Assembly(config::SwitchConfig& config, const std::vector<std::string>& eal_arguments,
           const PortMaker& make_port);

  bool has_hugepages = false;
  std::unique_ptr<pipeline::Pools> pools;
  std::unique_ptr<pipeline::Dataplane> dataplane;
  std::unique_ptr<pipeline::Bypass> bypass;
};

pipeline::QueueSettings queue_settings(const config::Queue& queue);

}  // namespace weir::control
