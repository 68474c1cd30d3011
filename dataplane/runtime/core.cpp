#include "dataplane/runtime/core.hpp"

#include <algorithm>
#include <bit>

#include "dataplane/runtime/tap.hpp"

namespace weir::pipeline {
namespace {

static_assert(wire::kMaxLanes <= 64, "a mask has a bit for each core");

}  // namespace

Core::Core(Dataplane& shared, uint16_t number)
    : dataplane(shared),
      id(number),
      pools(*shared.nodes[shared.settings.node_of_core[number]]),
      slots(*shared.slots[number]),
      counters(shared.counters[number]),
      reporter(shared.reporter_for(number)) {
  tx_queues_.reserve(dataplane.ports.size());
  waiting_.reserve(dataplane.ports.size());
  for (const auto& port : dataplane.ports) {
    const uint16_t queue = port->traits().queues == 1 ? 0 : id;
    tx_queues_.push_back(
        {EgressQueue(*port, queue, counters.ports[port->id()], make_monitor(*port))});
  }
}

// Returns null if all telemetry is off.
std::unique_ptr<Monitor> Core::make_monitor(const Port& port) {
  const telemetry::Settings& settings = dataplane.settings.telemetry;
  if (!settings.stamps && !settings.in_band && !settings.collector) return nullptr;
  std::unique_ptr<IntAgent> agent;
  if (settings.in_band) {
    std::vector<bool> is_edge;
    for (const auto& each : dataplane.ports) {
      const std::string& name = dataplane.topology.port(each->id()).name;
      is_edge.push_back(std::ranges::count(settings.in_band->edge_ports, name) != 0);
    }
    agent = std::make_unique<IntAgent>(settings, port, std::move(is_edge), counters, reporter);
  }
  return std::make_unique<Monitor>(settings, port, dataplane.counters, reporter, std::move(agent));
}

void Core::begin_round() {
  now = rte_rdtsc();
  slots.reclaim();
  tap = dataplane.tap.load(std::memory_order_acquire);
  if (dataplane.queues_version.load(std::memory_order_relaxed) != queues_version_) {
    configure_queues();
  }
}

void Core::configure_queues() {
  queues_version_ = dataplane.queues_version;
  const std::vector<QueueSettings>& settings = *dataplane.queues;
  for (const auto& port : dataplane.ports) {
    TxQueue& tx = tx_queues_[port->id()];
    tx.queue.configure(settings[port->id()]);
    const bool has_one_sender = port->traits().queues == 1 || tx.queue.is_shaped();
    tx.core = has_one_sender ? dataplane.home_core(port->id()) : id;
  }
}

void Core::hand_off(uint16_t port, Packet frame) {
  const uint16_t core = tx_queues_[port].core;
  post_to_core(core, dataplane.cores[core]->rings,
               {.path = {.port = port}, .type = MessageType::kTransmit}, std::move(frame));
}

void Core::steer(const Metadata& metadata, Packet packet) {
  post_to_core(metadata.lane, dataplane.cores[metadata.lane]->steered, metadata, std::move(packet));
}

void Core::record(uint16_t port, const rte_mbuf& frame) {
  tap->record(id, port, false, bytes_of(frame), tail_of(frame));
}

uint32_t Core::flush() {
  uint32_t sent = 0;
  size_t still_waiting = 0;
  for (const uint16_t port : waiting_) {
    TxQueue& tx = tx_queues_[port];
    sent += tx.queue.flush(now);
    tx.is_waiting = tx.queue.size() != 0;
    if (tx.is_waiting) waiting_[still_waiting++] = port;
  }
  waiting_.resize(still_waiting);
  return sent;
}

Cycles Core::deadline() const {
  Cycles first = kNoDeadline;
  for (const uint16_t port : waiting_) first = std::min(first, tx_queues_[port].queue.due());
  return first;
}

bool Core::attach(const Metadata& metadata, const Packet& packet) {
  if (packet) {
    metadata_of(*packet) = metadata;
  } else {
    count(metadata.path.port, Drop::kNoBuffer);
  }
  return packet != nullptr;
}

void Core::post_to_core(uint16_t core, RingSet& rings, const Metadata& metadata, Packet packet) {
  if (!attach(metadata, packet)) return;
  // A core that is behind must not get the buffers that the others need for receiving.
  const bool hoards = rings.backlog(id) > kFarBehind && is_low(*packet->pool);
  if (hoards || !rings.post(id, std::move(packet))) count(metadata.path.port, Drop::kCoreBusy);
  cores_to_wake_ |= uint64_t{1} << core;
  posted_to_ |= uint64_t{1} << core;
}

void Core::post_to_control(const Metadata& metadata, Packet packet) {
  if (!attach(metadata, packet)) return;
  const bool is_for_jobs =
      metadata.type == MessageType::kDatagram || metadata.type == MessageType::kFault;
  RingSet& rings = is_for_jobs ? dataplane.job_ring : dataplane.network_ring;
  const bool is_posted = !is_low(*packet->pool) && rings.post(id, std::move(packet));
  // A lost learn message is not a drop, because its frame is still forwarded.
  if (!is_posted && metadata.type != MessageType::kLearn)
    count(metadata.path.port, Drop::kControlBusy);
  wake_control_ = true;
}

void Core::ring_doorbells() {
  for (; cores_to_wake_ != 0; cores_to_wake_ &= cores_to_wake_ - 1) {
    dataplane.cores[static_cast<size_t>(std::countr_zero(cores_to_wake_))]->doorbell.ring();
  }
  if (std::exchange(wake_control_, false)) dataplane.control_doorbell.ring();
}

uint64_t Core::far_behind(uint64_t cores) const {
  uint64_t behind = 0;
  for (; cores != 0; cores &= cores - 1) {
    const int core = std::countr_zero(cores);
    const CoreInbox& inbox = *dataplane.cores[core];
    if (inbox.rings.backlog(id) + inbox.steered.backlog(id) > kFarBehind) {
      behind |= uint64_t{1} << core;
    }
  }
  return behind;
}

}  // namespace weir::pipeline
