// A switch's management of ports, queues, counters and captures.
#include <stdexcept>

#include "ctrl/switch/switch_parts.hpp"
#include "dataplane/base/text.hpp"

namespace weir {
namespace {

PoolView view_of(const pipeline::Pool& pool) {
  rte_mempool* const mempool = pool.get();
  return {mempool->name,
          static_cast<uint32_t>(rte_pktmbuf_data_room_size(mempool) - RTE_PKTMBUF_HEADROOM),
          mempool->size, rte_mempool_in_use_count(mempool)};
}

}  // namespace

uint16_t Switch::udp_port(uint16_t port) const { return parts_->port(port).traits().udp_port; }

std::vector<PortView> Switch::ports() const {
  const auto locked = parts_->lock();
  std::vector<PortView> views;
  for (const auto& port : parts_->dataplane.ports) {
    const pipeline::Port::Traits& traits = port->traits();
    views.push_back(
        {.id = port->id(),
         .config = parts_->config.ports[port->id()],
         .driver = traits.driver,
         .mac = parts_->dataplane.topology.own_mac(port->id()),
         .link_up = port->is_up(),
         .speed_bps = port->status().speed_bps,
         .max_mtu = traits.max_mtu,
         .queues = traits.queues,
         .steering = parts_->config.cores == 1 ? "none" : traits.steering,
         .rx_checksum_offload = traits.rx_checksum_offload,
         .tx_checksum_offload = traits.tx_checksum == pipeline::Port::TxChecksum::kOffload});
  }
  return views;
}

PortStats Switch::port_stats(uint16_t port) const {
  const auto locked = parts_->lock();
  return parts_->statistics.port(parts_->port(port).id());
}

std::vector<NamedCount> Switch::port_xstats(uint16_t port) const {
  const auto locked = parts_->lock();
  return parts_->statistics.port_details(parts_->port(port).id());
}

void Switch::clear_port_stats(uint16_t port) {
  const auto locked = parts_->lock();
  parts_->statistics.clear_port(parts_->port(port).id());
}

void Switch::set_mtu(uint16_t port, uint32_t mtu) {
  const auto locked = parts_->lock();
  pipeline::Port& target = parts_->port(port);
  config::Port& settings = parts_->config.ports[port];
  if (mtu < config::kMinMtu || mtu > target.traits().max_mtu) {
    throw std::invalid_argument(fmt::format("the MTU of port {} must be from {} to {}",
                                            settings.name, config::kMinMtu,
                                            target.traits().max_mtu));
  }
  for (const jobs::JobView& job : parts_->jobs.registry().jobs(Parts::now())) {
    if (job.state != jobs::JobView::State::kRunning) continue;
    for (const jobs::RankView& rank : job.ranks) {
      if (rank.path.port != port || wire::chunk_bytes_for_mtu(mtu) >= job.chunk_bytes) continue;
      throw std::invalid_argument(
          fmt::format("job {} sends chunks of {} bytes by port {}, which would not fit", job.name,
                      job.chunk_bytes, settings.name));
    }
  }
  resolve_or_reject(settings.queue, mtu);  // Throws if its queue could hold no such frame.
  target.set_mtu(mtu);
  settings.mtu = mtu;
}

std::vector<QueueView> Switch::queues() const {
  const auto locked = parts_->lock();
  std::vector<QueueView> views;
  for (const auto& port : parts_->dataplane.ports) {
    views.push_back(parts_->statistics.queue(port->id()));
    views.back().config = parts_->config.ports[port->id()].queue;
  }
  return views;
}

void Switch::set_queue(uint16_t port, const config::Queue& queue) {
  const auto locked = parts_->lock();
  const config::Queue resolved = resolve_or_reject(queue, parts_->port(port).mtu());
  parts_->dataplane.set_queue(port, control::queue_settings(resolved));
  parts_->config.ports[port].queue = resolved;
}

std::vector<NamedCount> Switch::drops() const {
  const auto locked = parts_->lock();
  return parts_->statistics.drops();
}

std::vector<NamedCount> Switch::events() const {
  const auto locked = parts_->lock();
  return parts_->statistics.events();
}

void Switch::clear_drops() {
  const auto locked = parts_->lock();
  parts_->statistics.clear_drops();
}

std::vector<CoreView> Switch::cores() const {
  const auto locked = parts_->lock();
  std::vector<CoreView> views;
  for (uint16_t core = 0; core < parts_->dataplane.settings.cores; ++core) {
    views.push_back(parts_->statistics.core(core));
    if (!parts_->config.cpus.empty()) views.back().cpu = parts_->config.cpus[core];
  }
  return views;
}

MemoryView Switch::memory() const {
  const auto locked = parts_->lock();
  const pipeline::Pools& pools = parts_->dataplane.pools;
  const PoolView slots = view_of(pools.slots);
  return {.hugepages = parts_->assembly.has_hugepages,
          .slot_bytes = parts_->config.aggregation.memory_bytes,
          .slot_bytes_reserved = parts_->jobs.registry().totals().memory_reserved_bytes,
          .slot_bytes_in_use = uint64_t{slots.in_use} * slots.buffer_bytes,
          .pools = {view_of(pools.small), view_of(pools.frames), slots}};
}

void Switch::start_capture(const CaptureRequest& request) {
  const auto locked = parts_->lock();
  if (request.port) parts_->port(*request.port);
  if (parts_->capture && parts_->capture->view().running) {
    throw std::invalid_argument("a capture to " + parts_->capture->view().path + " is running");
  }
  parts_->capture = std::make_unique<control::Capture>(request, parts_->dataplane);
}

CaptureView Switch::stop_capture() {
  const auto locked = parts_->lock();
  if (!parts_->capture) throw std::invalid_argument("no capture was started");
  parts_->capture->stop();
  return parts_->capture->view();
}

CaptureView Switch::capture() const {
  const auto locked = parts_->lock();
  return parts_->capture ? parts_->capture->view() : CaptureView{};
}

}  // namespace weir
