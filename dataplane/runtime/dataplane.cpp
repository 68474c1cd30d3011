#include "dataplane/runtime/dataplane.hpp"

#include <thread>
#include <utility>

#include "dataplane/roce/table.hpp"

namespace weir::pipeline {
namespace {

constexpr uint32_t kCoreRingSize = 8192;
constexpr uint32_t kJobRingSize = 2048;
constexpr uint32_t kNetworkRingSize = 512;
constexpr uint32_t kReportRingSize = 256;

}  // namespace

CoreInbox::CoreInbox(uint16_t cores)
    : rings(cores + 1, kCoreRingSize), steered(cores, kSteeredRingSize) {}

Dataplane::Dataplane(Settings fixed, std::span<const std::unique_ptr<Pools>> memory,
                     std::vector<std::unique_ptr<Port>> opened, forward::Topology layout)
    : settings(std::move(fixed)),
      nodes(memory),
      pools(*nodes[settings.node_of_core[0]]),
      ports(std::move(opened)),
      topology(std::move(layout)),
      rcu(settings.cores),
      queue_pairs(std::make_shared<roce::Table>()),
      macs(settings.max_macs, settings.mac_ageing, rcu),
      neighbours(rcu),
      job_ring(settings.cores, kJobRingSize),
      network_ring(settings.cores, kNetworkRingSize),
      report_ring(settings.cores + 1, kReportRingSize),
      counters(settings.cores + 1),
      owned_queues_(std::make_unique<const std::vector<QueueSettings>>(settings.queues)) {
  if (!topology.interfaces().empty()) routes.emplace(rcu);
  queues = owned_queues_.get();
  for (uint16_t core = 0; core < settings.cores; ++core) {
    // Trees need not use all lanes, so a core may also need the blocks of other nodes.
    std::vector<const Pool*> blocks;
    for (const auto& node : nodes) blocks.push_back(&node->slots);
    std::swap(blocks.front(), blocks[settings.node_of_core[core]]);
    slots.push_back(std::make_unique<SlotAllocator>(std::move(blocks), settings.max_chunk_bytes));
    cores.push_back(std::make_unique<CoreInbox>(settings.cores));
  }
  for (ThreadCounters& thread : counters) thread.ports = std::vector<PortCounters>(ports.size());
}

std::unique_ptr<const std::vector<QueueSettings>> Dataplane::set_queue(uint16_t port,
                                                                       const QueueSettings& queue) {
  auto changed = std::make_unique<std::vector<QueueSettings>>(*owned_queues_);
  changed->at(port) = queue;
  queues = changed.get();
  ++queues_version;
  await_round();
  return std::exchange(owned_queues_, std::move(changed));
}

void Dataplane::wake_cores() {
  for (const auto& core : cores) core->doorbell.ring();
}

void Dataplane::await_round() {
  // A round count may lag behind its core, so only a grace period shows that every core has seen
  // the caller's changes.
  rcu.synchronize();
  // Wait for two rounds, because the current one may have begun before this call.
  std::vector<uint64_t> goals;
  for (const auto& core : cores) goals.push_back(core->rounds + 2);
  for (size_t core = 0; core < cores.size(); ++core) {
    while (cores[core]->rounds < goals[core]) {
      wake_cores();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

void Dataplane::post(uint16_t core, const Metadata& metadata, Packet packet) {
  const std::lock_guard lock(post_mutex_);
  PortCounters& port = control_counters().ports[metadata.path.port];
  if (!packet) {
    port.count(Drop::kNoBuffer);
    return;
  }
  metadata_of(*packet) = metadata;
  // The control plane's sender index follows those of the cores.
  if (!cores[core]->rings.post(settings.cores, std::move(packet))) port.count(Drop::kCoreBusy);
  cores[core]->doorbell.ring();
}

}  // namespace weir::pipeline
