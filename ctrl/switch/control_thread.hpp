// The thread that serves what the cores pass up: jobs' messages, punted frames, telemetry reports,
// and memif clients.
#pragma once

#include <atomic>
#include <thread>

#include "ctrl/switch/daemon/memif_server.hpp"
#include "ctrl/switch/manage/job_manager.hpp"
#include "ctrl/switch/net/network_service.hpp"
#include "dataplane/socket/doorbell.hpp"

namespace weir::control {

// The jobs' lock is the only one that this thread waits for. It puts off other work while a
// management request holds that work's lock, so a slow request cannot delay heartbeats or leases.
class ControlThread {
 public:
  ControlThread(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
                JobManager& jobs, NetworkService& network);
  // Ends the thread and aborts all jobs. The cores must still be running.
  ~ControlThread();

  int drained_descriptor() const { return drained_.descriptor(); }
  void await_round() const;

 private:
  void run();
  // Returns false if management holds the network's lock.
  bool serve_network();
  bool has_network_work() const;

  pipeline::Dataplane& dataplane_;
  JobManager& jobs_;
  NetworkService& network_;
  MemifServer memif_;
  Doorbell drained_;
  bool is_network_tick_due_ = false;
  std::atomic<uint64_t> rounds_{0};
  std::atomic<bool> should_stop_{false};
  std::jthread thread_;
};

}  // namespace weir::control
