// What the cores of a switch share with each other and with its control plane.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "dataplane/aggregate/tree_table.hpp"
#include "dataplane/buffer/ring_set.hpp"
#include "dataplane/buffer/slot_allocator.hpp"
#include "dataplane/egress/egress_queue.hpp"
#include "dataplane/egress/reporter.hpp"
#include "dataplane/forward/mac_table.hpp"
#include "dataplane/forward/neighbour_table.hpp"
#include "dataplane/forward/pin_table.hpp"
#include "dataplane/forward/rcu.hpp"
#include "dataplane/forward/route_table.hpp"
#include "dataplane/forward/topology.hpp"
#include "dataplane/port/counters.hpp"
#include "dataplane/port/port.hpp"
#include "dataplane/roce/settings.hpp"
#include "dataplane/telemetry/settings.hpp"

namespace weir::roce {
class Table;
}

namespace weir::pipeline {

class Tap;

struct FaultSettings {
  double loss = 0;
  double duplicate = 0;
  double reorder = 0;
  uint64_t seed = 1;

  bool any() const { return loss > 0 || duplicate > 0 || reorder > 0; }
};

struct Settings {
  uint16_t cores = 1;  // Core n owns lane n.
  bool is_pinned = false;
  std::vector<size_t> node_of_core;  // An index into Dataplane::nodes.
  uint32_t max_chunk_bytes = 0;
  uint32_t max_macs = 0;
  Duration mac_ageing{};
  FaultSettings faults;
  std::vector<QueueSettings> queues;  // By port.
  telemetry::Settings telemetry;
  roce::Settings roce;
};

// How other threads reach one core.
struct CoreInbox {
  static constexpr uint32_t kSteeredRingSize = 1024;

  explicit CoreInbox(uint16_t cores);

  GatedDoorbell doorbell;
  RingSet rings;    // From each core, and then from the control plane.
  RingSet steered;  // Packets for this core's lane that another core received.
  alignas(RTE_CACHE_LINE_SIZE) std::atomic<uint64_t> rounds{0};
};

class Dataplane {
 public:
  Dataplane(Settings fixed, std::span<const std::unique_ptr<Pools>> memory,
            std::vector<std::unique_ptr<Port>> opened, forward::Topology layout);

  // Returns the core that polls the port if it has one queue, and that shapes its traffic.
  uint16_t home_core(uint16_t port) const { return port % settings.cores; }

  // `thread` is a core's number, or settings.cores for the control plane.
  Reporter reporter_for(uint16_t thread) {
    return {settings.telemetry, pools, counters[thread], report_ring, thread, control_doorbell};
  }

  // The control plane calls the rest.
  // Returns the settings that it replaced, which no core reads any more. One thread at a time.
  std::unique_ptr<const std::vector<QueueSettings>> set_queue(uint16_t port,
                                                              const QueueSettings& queue);
  void wake_cores();
  // Returns once every core has completed a whole round over its rings, ports and queues.
  void await_round();
  // A null packet counts as a `no_buffer` drop. Drops are counted on the metadata's port.
  void post(uint16_t core, const Metadata& metadata, Packet packet);
  // Each of these counters still has one writer at a time: the verdicts are written under the jobs'
  // lock, post()'s drops under its own, and the rest under the network's.
  ThreadCounters& control_counters() { return counters.back(); }

  const Settings settings;
  const std::span<const std::unique_ptr<Pools>> nodes;  // The pools of each NUMA node in use.
  const Pools& pools;                                   // The control plane's.
  std::vector<std::unique_ptr<SlotAllocator>> slots;    // By core.
  const std::vector<std::unique_ptr<Port>> ports;
  const forward::Topology topology;

  forward::Rcu rcu;
  aggregate::TreeTable trees;
  const std::shared_ptr<roce::Table> queue_pairs;
  forward::MacTable macs;
  forward::NeighbourTable neighbours;
  std::optional<forward::RouteTable> routes;            // Present if the topology has interfaces.
  std::atomic<const forward::PinTable*> pins{nullptr};  // Under RCU. Null if there are none.

  std::atomic<bool> is_forwarding{true};
  std::atomic<bool> is_stopping{false};
  std::atomic<Tap*> tap{nullptr};
  // Under RCU. A core takes a copy when the version changes.
  std::atomic<const std::vector<QueueSettings>*> queues{nullptr};
  std::atomic<uint32_t> queues_version{1};

  std::vector<std::unique_ptr<CoreInbox>> cores;
  GatedDoorbell control_doorbell;
  // Jobs have their own ring, so that a storm of ARP or new MACs cannot delay them.
  RingSet job_ring;
  RingSet network_ring;
  RingSet report_ring;  // The control plane writes to it too.

  std::vector<ThreadCounters> counters;  // By core, and then the control plane's.

 private:
  std::mutex post_mutex_;  // The control plane has one single-producer ring to each core.
  std::unique_ptr<const std::vector<QueueSettings>> owned_queues_;
};

}  // namespace weir::pipeline
