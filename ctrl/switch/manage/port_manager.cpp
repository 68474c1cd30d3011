#include "ctrl/switch/manage/port_manager.hpp"

#include <rte_ethdev.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/runtime/dataplane.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::control {

pipeline::Port& port_at(const pipeline::Dataplane& dataplane, uint16_t id) {
  if (id >= dataplane.ports.size()) {
    throw std::invalid_argument(
        fmt::format("there is no port {}: the last is {}", id, dataplane.ports.size() - 1));
  }
  return *dataplane.ports[id];
}

std::vector<config::Port> PortManager::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

std::vector<PortView> PortManager::views() const {
  const std::lock_guard lock(mutex_);
  std::vector<PortView> views;
  for (const auto& port : dataplane_.ports) {
    const pipeline::Port::Traits& traits = port->traits();
    views.push_back(
        {.id = port->id(),
         .config = settings_[port->id()],
         .driver = traits.driver,
         .mac = dataplane_.topology.own_mac(port->id()),
         .link_up = port->is_up(),
         .members_down = static_cast<uint32_t>(std::popcount(port->members_down())),
         .is_started = port->is_started(),
         .is_link_cut = port->is_link_cut(),
         .is_promiscuous = port->ethdev() ? std::optional(rte_eth_promiscuous_get(
                                                              port->ethdev().value_or(0)) == 1)
                                          : std::nullopt,
         .speed_bps = traits.is_nic ? port->speed_bps() : 0,
         .max_mtu = traits.max_mtu,
         .queues = traits.queues,
         .steering = dataplane_.settings.cores == 1 ? "none" : traits.steering,
         .rx_checksum_offload = traits.rx_checksum_offload,
         .tx_checksum_offload = traits.tx_checksum == pipeline::Port::TxChecksum::kOffload});
  }
  return views;
}

pipeline::PortStatus PortManager::status(uint16_t port) const {
  const std::lock_guard lock(mutex_);
  return port_at(dataplane_, port).status();
}

void PortManager::set_mtu(uint16_t port, uint32_t mtu) {
  const std::lock_guard lock(mutex_);
  pipeline::Port& target = port_at(dataplane_, port);
  config::Port& settings = settings_[port];
  if (mtu < config::kMinMtu || mtu > target.traits().max_mtu) {
    throw std::invalid_argument(fmt::format("the MTU of port {} must be from {} to {}",
                                            settings.name, config::kMinMtu,
                                            target.traits().max_mtu));
  }
  // No job may start between the check and the change. Only raising an MTU can keep a device busy,
  // and that needs no check.
  std::unique_lock<std::recursive_mutex> jobs_lock;
  if (mtu < target.mtu()) {
    jobs_lock = jobs_.lock();
    check_jobs_fit(port, mtu);
  }
  resolve_or_reject(settings.queue, mtu);  // Throws if the queue could not hold one such frame.
  target.set_mtu(mtu);
  settings.mtu = mtu;
}

void PortManager::check_jobs_fit(uint16_t port, uint32_t mtu) const {
  for (const jobs::JobView& job : jobs_.views()) {
    if (job.state != jobs::JobView::State::kRunning) continue;
    for (const jobs::RankView& rank : job.ranks) {
      if (rank.path.port != port || wire::chunk_bytes_for_mtu(mtu) >= job.chunk_bytes) continue;
      throw std::invalid_argument(
          fmt::format("job {} sends chunks of {} bytes by port {}, which would not fit", job.name,
                      job.chunk_bytes, settings_[port].name));
    }
  }
}

void PortManager::set_queue(uint16_t port, const config::Queue& queue) {
  const std::lock_guard lock(mutex_);
  const config::Queue resolved = resolve_or_reject(queue, port_at(dataplane_, port).mtu());
  const auto replaced = dataplane_.set_queue(port, queue_settings(resolved));
  settings_[port].queue = resolved;
  // A RoCE connect reads the line rate under the jobs' lock, and may still be reading `replaced`.
  const auto jobs_lock = jobs_.lock();
}

void PortManager::set_all(const std::vector<config::Port>& wanted) {
  const std::vector<config::Port> before = settings();
  const auto ports = static_cast<uint16_t>(wanted.size());
  // MTUs are raised last. A job may start on a higher one at once, and then it cannot be undone.
  std::vector<uint16_t> order(ports);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order,
                                [&](uint16_t id) { return wanted[id].mtu <= before[id].mtu; });
  uint16_t port = 0;
  try {
    for (const uint16_t next : order) {
      port = next;
      set_mtu_and_queue(port, before[port], wanted[port]);
    }
  } catch (const std::exception& error) {
    const std::vector<config::Port> reached = settings();
    for (uint16_t each = 0; each < ports; ++each)
      set_mtu_and_queue(each, reached[each], before[each]);
    throw std::runtime_error(fmt::format("ports.{}: {}", before[port].name, error.what()));
  }
}

// A queue must hold two frames at every step.
void PortManager::set_mtu_and_queue(uint16_t port, const config::Port& from,
                                    const config::Port& to) {
  if (to.mtu < from.mtu) set_mtu(port, to.mtu);
  if (to.queue != from.queue) set_queue(port, to.queue);
  if (to.mtu > from.mtu) set_mtu(port, to.mtu);
}

void PortManager::set_started(uint16_t port, bool started) {
  const std::lock_guard lock(mutex_);
  pipeline::Port& target = port_at(dataplane_, port);
  if (started) target.set_link_cut(false);
  target.set_started(started);
  dataplane_.await_round();
  if (!started) target.set_link_cut(true);
  target.check_link();
}

void PortManager::set_forwarding(bool on) {
  dataplane_.is_forwarding = on;
  dataplane_.await_round();
}

bool PortManager::is_forwarding() const { return dataplane_.is_forwarding; }

}  // namespace weir::control
