// What a Switch is made of, for the files that implement it.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "ctrl/switch/daemon/assembly.hpp"
#include "ctrl/switch/daemon/capture.hpp"
#include "ctrl/switch/daemon/memif_server.hpp"
#include "ctrl/switch/daemon/statistics.hpp"
#include "ctrl/switch/jobs/job_service.hpp"
#include "ctrl/switch/net/network_service.hpp"
#include "ctrl/switch/net/report_service.hpp"
#include "ctrl/switch/switch.hpp"

namespace weir {

// Holds a change to the rules of the file.
template <typename... Settings>
auto resolve_or_reject(Settings... settings) {
  try {
    return config::resolve(std::move(settings)...);
  } catch (const config::Error& error) {
    throw std::invalid_argument(error.what());
  }
}

struct Switch::Parts {
  Parts(config::SwitchConfig resolved, const std::vector<std::string>& eal_arguments,
        const PortMaker& make_port);
  ~Parts();

  static Time now() { return std::chrono::steady_clock::now(); }
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex); }
  // Throws std::invalid_argument if there is none.
  pipeline::Port& port(uint16_t id) const;

  void start_threads();
  void run_control();
  void request_stop() const noexcept;
  void end_jobs();

  // The control plane is whichever thread holds this: its own, or one that manages the switch.
  std::mutex mutex;
  config::SwitchConfig config;
  control::Assembly assembly;
  pipeline::Dataplane& dataplane;
  const Time started_at;
  const Descriptor stop_event;

  control::NetworkService network;
  control::JobService jobs;
  control::ReportService reports;
  control::MemifServer memif;
  control::Statistics statistics;
  std::unique_ptr<control::Capture> capture;

  std::vector<std::jthread> workers;
  std::atomic<bool> control_should_end{false};
  std::jthread control_thread;
};

}  // namespace weir
