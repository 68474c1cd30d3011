// A running switch. It owns the dataplane, the threads, and the objects that manage them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ctrl/switch/daemon/assembly.hpp"
#include "ctrl/switch/manage/capture.hpp"
#include "ctrl/switch/manage/device_manager.hpp"
#include "ctrl/switch/manage/job_manager.hpp"
#include "ctrl/switch/manage/port_manager.hpp"
#include "ctrl/switch/manage/reloader.hpp"
#include "ctrl/switch/manage/statistics.hpp"
#include "ctrl/switch/manage/table_manager.hpp"

namespace weir {

namespace control {
class ControlThread;
class LinkWatcher;
class Workers;
}  // namespace control

// DPDK starts once in a process, with the needs of the first switch. It logs through spdlog's
// default logger, and leaves the caller's CPU affinity and signals alone.
//
// Any thread may call any method, here and on the managers, each of which has its own lock. A
// rejected change has no effect. It throws std::invalid_argument with the cause, or
// std::runtime_error if a device or the system refused.
class Switch {
 public:
  // Resolves the config and returns once the switch forwards. Throws with the cause and remedy.
  explicit Switch(const config::SwitchConfig& config,
                  const std::vector<std::string>& eal_arguments = {},
                  const control::PortMaker& make_port = {});
  // Tells the running jobs that the switch is stopping, ends its threads and removes its sockets.
  ~Switch();

  control::JobManager& jobs() { return jobs_; }
  control::PortManager& ports() { return ports_; }
  control::TableManager& tables() { return tables_; }
  control::Statistics& statistics() { return statistics_; }
  control::CaptureManager& captures() { return captures_; }
  control::DeviceManager& devices() { return devices_; }
  control::Reloader& reloader() { return reloader_; }

  // The resolved config, with the UDP ports that were picked and all changes since the start.
  config::SwitchConfig config() const;
  Duration uptime() const { return Clock::now() - started_at_; }

  // Becomes readable when a drain has seen the last job leave. Poll it, and do not read it.
  int stop_descriptor() const;
  // Returns once the control thread and every core have shown that they still run.
  void await_progress() const;

 private:
  config::SwitchConfig config_;  // As of the start.
  control::Assembly assembly_;
  const Time started_at_ = Clock::now();
  const std::unique_ptr<control::NetworkService> network_;
  control::JobManager jobs_;
  control::PortManager ports_;
  control::TableManager tables_;
  control::Statistics statistics_;
  control::CaptureManager captures_;
  control::DeviceManager devices_;
  control::Reloader reloader_;
  const std::unique_ptr<control::Workers> workers_;
  const std::unique_ptr<control::ControlThread> control_;
  const std::unique_ptr<control::LinkWatcher> links_;
};

}  // namespace weir
