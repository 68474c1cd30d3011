#include "ctrl/switch/daemon/memory_layout.hpp"

#include <algorithm>

#include "dataplane/buffer/slot_allocator.hpp"
#include "dataplane/dpdk/devargs.hpp"
#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/roce/settings.hpp"

namespace weir::control {
namespace {

// All queues share the pools, so they cannot all be full of short frames at once.
pipeline::Pools::Sizes pool_sizes(const config::SwitchConfig& config, const MemoryLayout& layout,
                                  size_t node) {
  const auto cores = static_cast<uint32_t>(std::ranges::count(layout.node_of_core, node));
  const uint32_t stranded = (config.cores + 1) * pipeline::Pool::kStrandedPerThread;
  const uint32_t between_cores = config.cores == 1 ? 0 : 512 * config.cores;
  const jobs::Policy& policy = config.aggregation;
  pipeline::Pools::Sizes sizes{
      .small = 8192 + stranded + between_cores,
      .frames = 1024 + stranded + between_cores + roce::kHeldPacketsPerLane * config.cores,
      .slot_bytes = pipeline::SlotAllocator::block_bytes(policy.max_chunk_bytes)};
  // A result may still be on its way out when its slot is next needed, and each lane of a job may
  // leave part of a block unused.
  uint32_t spare = 512 + policy.max_jobs * cores;
  for (size_t id = 0; id < config.ports.size(); ++id) {
    const config::Port& port = config.ports[id];
    sizes.small += 512;
    if (port.kind == config::PortKind::kDevice) {
      const auto devices = static_cast<uint32_t>(dpdk::devices_in(port.device).size());
      const uint32_t tx = devices * dpdk::kDescriptors;
      const uint32_t rx = devices * port.rx_descriptors.value_or(dpdk::kDescriptors);
      sizes.small += tx * cores;
      spare += tx * cores / 2;
      // The RX rings hold the NIC's buffers, and the TX rings those of any node. Some drivers have
      // two rings for each RX queue.
      sizes.frames += config.cores * (layout.node_of_port[id] == node ? rx + std::max(rx, tx) : tx);
    }
    if (port.mode != config::PortMode::kEndpoint) {
      sizes.frames +=
          static_cast<uint32_t>(std::min<uint64_t>(port.queue.limit_bytes / port.mtu, 1024));
    }
  }
  const uint64_t blocks = policy.memory_bytes / wire::slot_bytes(policy.max_chunk_bytes);
  const auto share = static_cast<uint32_t>((blocks * cores + config.cores - 1) / config.cores);
  sizes.slots = share == 0 ? 1 : share + stranded + spare;
  return sizes;
}

}  // namespace

MemoryLayout MemoryLayout::on(const Machine& machine, const config::SwitchConfig& config) {
  static_assert(Machine::kNoNode == SOCKET_ID_ANY);
  std::vector<int> of_cores;
  of_cores.reserve(config.cpus.size());
  for (const uint32_t cpu : config.cpus) of_cores.push_back(machine.node_of_cpu(cpu));
  std::map<uint16_t, int> of_nics;
  for (size_t id = 0; id < config.ports.size(); ++id) {
    const std::vector<std::string> nics = config::hardware_of(config.ports[id]);
    if (!nics.empty()) of_nics.emplace(id, machine.node_of_device(nics[0]));
  }
  return MemoryLayout(config, of_cores, of_nics);
}

MemoryLayout::MemoryLayout(const config::SwitchConfig& config, const std::vector<int>& of_cores,
                           const std::map<uint16_t, int>& of_nics) {
  // What has no node of its own shares the first.
  const auto index_of = [this](int numa_node) -> size_t {
    if (numa_node == SOCKET_ID_ANY) return 0;
    const size_t index = std::ranges::find(nodes, numa_node, &Node::numa_node) - nodes.begin();
    if (index == nodes.size()) nodes.push_back({numa_node});
    return index;
  };
  node_of_core.resize(config.cores);
  std::ranges::transform(of_cores, node_of_core.begin(), index_of);
  node_of_port.resize(config.ports.size());
  for (const auto& [port, numa_node] : of_nics) node_of_port[port] = index_of(numa_node);
  if (nodes.empty()) nodes.emplace_back();
  for (size_t node = 0; node < nodes.size(); ++node) {
    nodes[node].sizes = pool_sizes(config, *this, node);
  }
}

}  // namespace weir::control
