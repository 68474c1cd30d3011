#include "ctrl/switch/manage/statistics.hpp"

#include <algorithm>

#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {

using pipeline::Counter;
using pipeline::Drop;
using pipeline::PortCounters;
using pipeline::ThreadCounters;

Statistics::Statistics(const config::SwitchConfig& config, const Assembly& assembly,
                       const PortManager& ports, const JobManager& jobs)
    : config_(config),
      dataplane_(*assembly.dataplane),
      ports_(ports),
      jobs_(jobs),
      has_hugepages_(assembly.has_hugepages),
      started_at_cycles_(rte_rdtsc()),
      device_baselines_(dataplane_.ports.size()) {}

Statistics::~Statistics() = default;

uint64_t Statistics::read(const Counter& counter) const {
  const auto baseline = baselines_.find(&counter);
  return counter.get() - (baseline == baselines_.end() ? 0 : baseline->second);
}

uint64_t Statistics::total(uint16_t id, Counter PortCounters::*counter) const {
  uint64_t sum = 0;
  for (const ThreadCounters& thread : dataplane_.counters) {
    sum += read(thread.ports[id].*counter);
  }
  return sum;
}

// Lists the pipeline's own reasons first, in their order, and then the aggregators' verdicts.
std::vector<NamedCount> Statistics::drops_of(
    std::span<const std::unique_ptr<pipeline::Port>> ports) const {
  std::vector<NamedCount> drops;
  const auto add = [&](std::string_view name, auto counters, size_t index) {
    drops.push_back({std::string(name)});
    for (const auto& port : ports) {
      for (const ThreadCounters& thread : dataplane_.counters) {
        drops.back().count += read((thread.ports[port->id()].*counters)[index]);
      }
    }
  };
  for (size_t index = 0; index < pipeline::kDropNames.size(); ++index) {
    add(pipeline::kDropNames[index], &PortCounters::drops, index);
  }
  for (size_t index = 0; index < aggregate::kVerdictNames.size(); ++index) {
    if (!aggregate::is_drop(static_cast<aggregate::Verdict>(index))) continue;
    add(aggregate::kVerdictNames[index], &PortCounters::verdicts, index);
  }
  return drops;
}

PortStats Statistics::port(uint16_t id) const {
  const std::lock_guard lock(mutex_);
  const uint64_t missed = ports_.status(id).missed;
  PortStats stats{.rx_packets = total(id, &PortCounters::rx_packets),
                  .rx_bytes = total(id, &PortCounters::rx_bytes),
                  .rx_missed = missed - device_baselines_[id].missed,
                  .tx_packets = total(id, &PortCounters::tx_packets),
                  .tx_bytes = total(id, &PortCounters::tx_bytes)};
  const std::vector<NamedCount> drops = drops_of({&dataplane_.ports[id], 1});
  for (size_t index = 0; index < drops.size(); ++index) {
    const bool is_outbound =
        index < pipeline::kDropNames.size() && pipeline::is_outbound(static_cast<Drop>(index));
    (is_outbound ? stats.tx_dropped : stats.rx_dropped) += drops[index].count;
  }
  return stats;
}

std::vector<NamedCount> Statistics::driver_counters(uint16_t id) const {
  const std::lock_guard lock(mutex_);
  const pipeline::PortStatus status = ports_.status(id);
  std::vector<NamedCount> details;
  const auto& baselines = device_baselines_[id].counters;
  for (const auto& [name, count] : status.counters) {
    const auto baseline =
        std::ranges::find(baselines, name, &std::pair<std::string, uint64_t>::first);
    details.push_back(
        {name, count - (baseline == baselines.end() ? 0 : std::min(count, baseline->second))});
  }
  return details;
}

std::vector<NamedCount> Statistics::xstats(uint16_t id) const {
  std::vector<NamedCount> details = driver_counters(id);
  const std::lock_guard lock(mutex_);
  for (const auto& [name, count] : drops_of({&dataplane_.ports[id], 1}))
    details.push_back({"drop_" + name, count});
  return details;
}

std::vector<QueueView> Statistics::queues() const {
  const std::lock_guard lock(mutex_);
  std::vector<QueueView> views;
  for (const config::Port& port : ports_.settings()) {
    const auto id = static_cast<uint16_t>(views.size());
    views.push_back(
        {.config = port.queue,
         .depth_bytes = total(id, &PortCounters::queue_bytes),
         .peak_bytes = total(id, &PortCounters::queue_peak_bytes),
         .marked = total(id, &PortCounters::marked),
         .dropped =
             drops_of({&dataplane_.ports[id], 1})[static_cast<size_t>(Drop::kQueueFull)].count});
  }
  return views;
}

std::vector<NamedCount> Statistics::drops() const {
  const std::lock_guard lock(mutex_);
  return drops_of(dataplane_.ports);
}

std::vector<NamedCount> Statistics::events() const {
  const std::lock_guard lock(mutex_);
  std::vector<NamedCount> events;
  for (size_t index = 0; index < pipeline::kEventNames.size(); ++index) {
    NamedCount& event = events.emplace_back(NamedCount{std::string(pipeline::kEventNames[index])});
    for (const ThreadCounters& thread : dataplane_.counters) {
      event.count += read(thread.events[index]);
    }
  }
  return events;
}

std::vector<CoreView> Statistics::cores() const {
  const auto hertz = static_cast<double>(rte_get_tsc_hz());
  const double elapsed = static_cast<double>(rte_rdtsc() - started_at_cycles_) / hertz;
  std::vector<CoreView> views;
  for (uint16_t id = 0; id < dataplane_.settings.cores; ++id) {
    const ThreadCounters& thread = dataplane_.counters[id];
    const double busy = static_cast<double>(thread.busy_cycles.get()) / hertz;
    CoreView view{.id = id,
                  .busy_seconds = busy,
                  .idle_seconds = std::max(elapsed - busy, 0.0),
                  .sleeps = thread.sleeps.get(),
                  .steered = thread.events[static_cast<size_t>(pipeline::Event::kSteered)].get()};
    if (!config_.cpus.empty()) view.cpu = config_.cpus[id];
    for (const PortCounters& port : thread.ports) view.packets += port.rx_packets.get();
    views.push_back(view);
  }
  return views;
}

MemoryView Statistics::memory() const {
  const auto view_of = [](const pipeline::Pool& pool) -> PoolView {
    rte_mempool* const mempool = pool.get();
    return {mempool->name,
            static_cast<uint32_t>(rte_pktmbuf_data_room_size(mempool) - RTE_PKTMBUF_HEADROOM),
            mempool->size, rte_mempool_in_use_count(mempool)};
  };
  MemoryView view{.hugepages = has_hugepages_,
                  .slot_bytes = config_.aggregation.memory_bytes,
                  .slot_bytes_reserved = jobs_.totals().memory_reserved_bytes};
  for (const auto& slots : dataplane_.slots) view.slot_bytes_in_use += slots->bytes_in_use();
  for (const auto& node : dataplane_.nodes) {
    view.pools.insert(view.pools.end(),
                      {view_of(node->small), view_of(node->frames), view_of(node->slots)});
  }
  return view;
}

void Statistics::clear_drops(const PortCounters& port) {
  for (const Counter& counter : port.drops) clear(counter);
  for (const Counter& counter : port.verdicts) clear(counter);
}

void Statistics::clear_port(uint16_t id) {
  const std::lock_guard lock(mutex_);
  device_baselines_[id] = ports_.status(id);
  for (ThreadCounters& thread : dataplane_.counters) {
    PortCounters& port = thread.ports[id];
    for (const Counter* counter :
         {&port.rx_packets, &port.rx_bytes, &port.tx_packets, &port.tx_bytes, &port.marked}) {
      clear(*counter);
    }
    clear_drops(port);
    port.queue_peak_bytes.set(0);
  }
}

void Statistics::clear_drops() {
  const std::lock_guard lock(mutex_);
  for (const ThreadCounters& thread : dataplane_.counters) {
    for (const PortCounters& port : thread.ports) clear_drops(port);
    for (const Counter& counter : thread.events) clear(counter);
  }
}

}  // namespace weir::control
