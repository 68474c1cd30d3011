#include "dataplane/worker/worker.hpp"

#include <algorithm>

namespace weir::pipeline {
namespace {

// While other ports are busy, a costly port that has been silent for kSilentBackoffs periods is
// polled only once in each period.
constexpr Duration kBackoff = std::chrono::microseconds(250);
constexpr Cycles kSilentBackoffs = 8;

}  // namespace

Worker::Worker(Dataplane& dataplane, uint16_t core)
    : core_(dataplane, core),
      inbox_(*dataplane.cores[core]),
      aggregator_(core_),
      forwarder_(core_),
      ingress_(core_, aggregator_, forwarder_),
      ring_backlogs_(dataplane.settings.cores, aggregate::Backlog(2 * Core::kFarBehind)),
      sources_(sources_of(dataplane, core)),
      wake_ups_(sources_.size() + 1),
      idler_(dataplane.settings.is_pinned),
      spins_for_jobs_(dataplane.settings.is_pinned &&
                      std::ranges::any_of(dataplane.ports,
                                          [](const auto& port) { return !port->traits().wakes; })),
      backoff_(to_cycles(kBackoff)) {}

std::vector<Worker::Source> Worker::sources_of(const Dataplane& dataplane, uint16_t core) {
  std::vector<Source> sources;
  for (const auto& port : dataplane.ports) {
    const bool is_costly = port->traits().is_costly_to_poll;
    if (port->traits().queues > 1) {
      sources.push_back({port.get(), core, is_costly});
    } else if (dataplane.home_core(port->id()) == core) {
      sources.push_back({port.get(), 0, is_costly});
    }
  }
  return sources;
}

void Worker::run() {
  Dataplane& dataplane = core_.dataplane;
  dataplane.rcu.online(core_.id);
  while (!dataplane.is_stopping.load(std::memory_order_relaxed)) {
    if (round()) continue;
    if (is_backpressured_ || idler_.should_spin(core_.now) ||
        (spins_for_jobs_ && !dataplane.trees.empty() && dataplane.is_forwarding)) {
      idler_.relax();
    } else {
      sleep();
    }
  }
  dataplane.rcu.offline(core_.id);
}

bool Worker::round() {
  Dataplane& dataplane = core_.dataplane;
  core_.begin_round();
  uint32_t work = inbox_.rings.drain([this](Packet message) { handle(std::move(message)); });
  if (dataplane.settings.cores > 1) work += take_steered();
  uint32_t from_sockets = 0;
  bool peer_is_local = false;

  is_backpressured_ = false;
  if (dataplane.is_forwarding.load(std::memory_order_relaxed)) {
    for (Source& source : sources_) {
      const uint32_t received = poll(source);
      if (received == 0) continue;
      work += received;
      if (source.is_costly) from_sockets += received;
      peer_is_local |= source.port->traits().peer_is_local;
      aggregator_.flush();
      core_.flush();  // Send while the results are still in cache.
    }
  }
  aggregator_.release_held();
  aggregator_.flush();
  work += core_.flush();
  core_.ring_doorbells();

  dataplane.rcu.quiescent(core_.id);
  inbox_.rounds.store(inbox_.rounds.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  if (work == 0) return false;
  const Cycles end = rte_rdtsc();
  core_.counters.busy_cycles.add(end - core_.now);
  // Polling a socket costs a shared CPU more than being woken by it.
  idler_.worked(work == from_sockets ? 0 : end - core_.now, end, peer_is_local);
  return true;
}

inline uint32_t Worker::poll(Source& source) {
  if (core_.now < source.skipped_until || !source.port->is_started()) return 0;
  // A port that can hold its sender back waits for the cores that it feeds. Any other would lose
  // packets for all cores while it waited, so it goes on, and only the full ring drops.
  if (source.waits_for != 0) source.waits_for = core_.far_behind(source.waits_for);
  if (source.waits_for != 0) {
    is_backpressured_ = true;
    return 0;
  }
  Port& port = *source.port;
  core_.take_posted_to();
  const uint32_t received = port.poll(source.queue, ingress_, core_.counters.ports[port.id()]);
  if (received != 0) {
    if (port.traits().holds_sender_back) source.waits_for = core_.take_posted_to();
    source.received_at = received_at_ = core_.now;
  } else if (source.is_costly && received_at_ > source.received_at + kSilentBackoffs * backoff_) {
    source.skipped_until = received_at_ + backoff_;
  }
  return received;
}

inline uint32_t Worker::take_steered() {
  return inbox_.steered.drain_bursts([this](uint16_t sender, std::span<rte_mbuf*> burst) {
    const bool is_backlogged =
        ring_backlogs_[sender].marks(burst.size(), inbox_.steered.backlog(sender));
    if (is_backlogged) core_.counters.count(Event::kBacklogMarked, burst.size());
    aggregator_.receive_steered(burst, is_backlogged);
  });
}

void Worker::handle(Packet message) {
  const Metadata metadata = metadata_of(*message);
  switch (metadata.type) {
    case MessageType::kTransmit:
      core_.enqueue(metadata.path.port, std::move(message));
      break;
    case MessageType::kSendOnPort:
      forwarder_.send_on_port(metadata.path.port, metadata.path.vlan, {std::move(message)});
      break;
    case MessageType::kSendOnVlan:
      forwarder_.send_on_vlan(metadata.path.vlan, {std::move(message)});
      break;
    default:
      aggregator_.reply(metadata.path, bytes_of(*message));
  }
}

void Worker::sleep() {
  Dataplane& dataplane = core_.dataplane;
  const bool is_forwarding = dataplane.is_forwarding.load(std::memory_order_relaxed);
  bool ports_wake = true;
  for (size_t index = 0; index < sources_.size(); ++index) {
    Port* const port = sources_[index].port;
    // Right after work, a remote interface does not wake the core. As with a NIC's interrupt
    // moderation, a steady stream is then taken in batches. A socket's come in batches anyway.
    const bool wakes =
        port->traits().wakes &&
        (port->traits().peer_is_local || sources_[index].is_costly || !idler_.has_just_worked());
    ports_wake &= wakes;
    const bool is_read = is_forwarding && port->is_started();
    wake_ups_[index] = {is_read && wakes ? port->arm(sources_[index].queue) : -1, POLLIN, 0};
  }
  wake_ups_.back() = {inbox_.doorbell.arm(), POLLIN, 0};

  // Poll once more, because a packet that came before the arming signalled nothing.
  if (!round() && !dataplane.is_stopping && is_forwarding == dataplane.is_forwarding) {
    const Duration nap =
        idler_.next_nap(core_.now, std::min(core_.deadline(), aggregator_.deadline()), ports_wake);
    const timespec timeout{0, nap.count()};
    core_.counters.sleeps.add();
    dataplane.rcu.offline(core_.id);
    ppoll(wake_ups_.data(), wake_ups_.size(), &timeout, nullptr);
    dataplane.rcu.online(core_.id);
  }

  inbox_.doorbell.disarm(wake_ups_.back().revents != 0);
  for (size_t index = 0; index < sources_.size(); ++index) {
    Source& source = sources_[index];
    if (wake_ups_[index].fd >= 0) source.port->disarm(source.queue, wake_ups_[index].revents != 0);
    source.skipped_until = 0;
  }
}

}  // namespace weir::pipeline
