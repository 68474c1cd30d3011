// Adds up the threads' counters. Clearing only remembers where they stood, since no thread but a
// counter's own may write to it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ctrl/switch/views.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {

class Statistics {
 public:
  explicit Statistics(pipeline::Dataplane& dataplane);

  PortStats port(uint16_t id) const;
  std::vector<NamedCount> port_details(uint16_t id) const;
  // All but the config.
  QueueView queue(uint16_t id) const;
  std::vector<NamedCount> drops() const;
  std::vector<NamedCount> events() const;
  // All but the CPU.
  CoreView core(uint16_t id) const;

  void clear_port(uint16_t id);
  void clear_drops();

 private:
  struct DeviceBaseline {
    uint64_t missed = 0;
    std::map<std::string, uint64_t> counters;
  };

  uint64_t read(const pipeline::Counter& counter) const;
  void clear(const pipeline::Counter& counter) { baselines_[&counter] = counter.get(); }
  void clear_drops(const pipeline::PortCounters& port);
  // Over all threads, of the counter that `pick` takes from a port's.
  template <typename Pick>
  uint64_t total(uint16_t id, Pick pick) const;
  uint64_t dropped(uint16_t id, pipeline::Drop reason) const;
  std::vector<NamedCount> drops_of(uint16_t id) const;

  pipeline::Dataplane& dataplane_;
  pipeline::Cycles started_at_;
  std::map<const pipeline::Counter*, uint64_t> baselines_;
  std::vector<DeviceBaseline> device_baselines_;
};

}  // namespace weir::control
