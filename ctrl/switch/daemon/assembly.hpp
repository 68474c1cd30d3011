// Builds a dataplane from a config: DPDK, memory, ports and topology.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ctrl/config/switch_config.hpp"

namespace weir::pipeline {
class EswitchOffload;
class Dataplane;
class Pools;
class Port;
struct PortStatus;
struct QueueSettings;
}  // namespace weir::pipeline

namespace weir::control {

// Makes every port in place of what the config names, as a benchmark's load generator does.
using PortMaker =
    std::function<std::unique_ptr<pipeline::Port>(uint16_t id, const pipeline::Pools& pools)>;

struct Assembly {
  // Fills in the parts of `config` that depend on the machine: the UDP ports, and the cores that
  // DPDK's arguments name. Starts no thread. `config` must outlive the ports.
  Assembly(config::SwitchConfig& config, const std::vector<std::string>& eal_arguments,
           const PortMaker& make_port);
  ~Assembly();

  bool has_hugepages = false;
  std::vector<std::unique_ptr<pipeline::Pools>> pools;  // By NUMA node in use.
  std::unique_ptr<pipeline::Dataplane> dataplane;
  std::unique_ptr<pipeline::EswitchOffload> offload;
};

pipeline::QueueSettings queue_settings(const config::Queue& queue);

}  // namespace weir::control
