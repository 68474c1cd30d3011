// The settings of a switch's ports and queues, and all control calls to their devices.
#pragma once

#include <cstdint>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "ctrl/switch/manage/job_manager.hpp"
#include "ctrl/switch/views.hpp"

namespace weir::control {

// Throws std::invalid_argument if there is no such port.
pipeline::Port& port_at(const pipeline::Dataplane& dataplane, uint16_t id);

// Checks a change by the rules of the switch file, and throws std::invalid_argument if it fails.
template <typename... Settings>
auto resolve_or_reject(Settings... settings) {
  try {
    return config::resolve(std::move(settings)...);
  } catch (const config::Error& error) {
    throw std::invalid_argument(error.what());
  }
}

class PortManager {
 public:
  PortManager(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
              const JobManager& jobs)
      : dataplane_(dataplane), jobs_(jobs), settings_(config.ports) {}

  std::vector<config::Port> settings() const;
  std::vector<PortView> views() const;
  pipeline::PortStatus status(uint16_t port) const;

  void set_mtu(uint16_t port, uint32_t mtu);
  // Zeros stand for defaults, as in the switch file.
  void set_queue(uint16_t port, const config::Queue& queue);
  // Gives each port the MTU and queue of its entry. If one is refused, all keep theirs.
  void set_all(const std::vector<config::Port>& wanted);
  void set_started(uint16_t port, bool started);
  // While forwarding is off, no port is read.
  void set_forwarding(bool on);
  bool is_forwarding() const;

  // Keeps other threads from calling the devices. Its holder may call no other method.
  [[nodiscard]] std::unique_lock<std::mutex> lock() const { return std::unique_lock(mutex_); }

 private:
  void set_mtu_and_queue(uint16_t port, const config::Port& from, const config::Port& to);
  void check_jobs_fit(uint16_t port, uint32_t mtu) const;

  pipeline::Dataplane& dataplane_;
  const JobManager& jobs_;
  mutable std::mutex mutex_;  // Lock order: this, and then the jobs'.
  std::vector<config::Port> settings_;
};

}  // namespace weir::control
