// Applies a changed switch file to the running switch: all of it, or nothing.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "ctrl/switch/manage/port_manager.hpp"
#include "ctrl/switch/manage/table_manager.hpp"

namespace weir::control {

class Reloader {
 public:
  // `loaded` is the config as its file gave it, before the machine and DPDK's arguments had a say.
  Reloader(config::SwitchConfig loaded, JobManager& jobs, PortManager& ports, TableManager& tables)
      : loaded_(std::move(loaded)), jobs_(jobs), ports_(ports), tables_(tables) {}

  // Returns the keys that changed, which include those that the shell had changed since. Logs
  // them, or the cause that it throws.
  std::vector<std::string> reload();
  bool has_last_failed() const { return has_last_failed_; }

 private:
  std::vector<std::string> apply(const config::SwitchConfig& wanted);

  const config::SwitchConfig loaded_;
  JobManager& jobs_;
  PortManager& ports_;
  TableManager& tables_;
  std::mutex mutex_;
  std::atomic<bool> has_last_failed_{false};
};

}  // namespace weir::control
