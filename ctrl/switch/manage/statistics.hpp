// Sums the threads' counters. Only a counter's own thread may write to it, so clearing a counter
// records a baseline, which later reads subtract.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "ctrl/switch/manage/port_manager.hpp"
#include "dataplane/port/counters.hpp"

namespace weir::control {

class Statistics {
 public:
  Statistics(const config::SwitchConfig& config, const Assembly& assembly, const PortManager& ports,
             const JobManager& jobs);
  ~Statistics();

  PortStats port(uint16_t id) const;
  std::vector<NamedCount> driver_counters(uint16_t id) const;
  // Those, and the port's drops by name.
  std::vector<NamedCount> xstats(uint16_t id) const;
  std::vector<QueueView> queues() const;
  // These list every name, also those with a count of 0, summed over all ports.
  std::vector<NamedCount> drops() const;
  std::vector<NamedCount> events() const;
  std::vector<CoreView> cores() const;
  MemoryView memory() const;

  // Also clears the port's drops and its queue's counters.
  void clear_port(uint16_t id);
  // Also clears the events.
  void clear_drops();

 private:
  uint64_t read(const pipeline::Counter& counter) const;
  void clear(const pipeline::Counter& counter) { baselines_[&counter] = counter.get(); }
  void clear_drops(const pipeline::PortCounters& port);
  // Sums one of a port's counters over all threads.
  uint64_t total(uint16_t id, pipeline::Counter pipeline::PortCounters::*counter) const;
  std::vector<NamedCount> drops_of(std::span<const std::unique_ptr<pipeline::Port>> ports) const;

  const config::SwitchConfig& config_;
  pipeline::Dataplane& dataplane_;
  const PortManager& ports_;
  const JobManager& jobs_;
  const bool has_hugepages_;
  const uint64_t started_at_cycles_;
  mutable std::mutex mutex_;  // Guards the baselines. Lock order: this, and then the ports'.
  std::map<const pipeline::Counter*, uint64_t> baselines_;
  std::vector<pipeline::PortStatus> device_baselines_;
};

}  // namespace weir::control
