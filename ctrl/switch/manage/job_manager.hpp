// A switch's jobs and trees, behind the lock that the control thread and management share.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ctrl/api/tree_views.hpp"
#include "ctrl/jobs/job_view.hpp"
#include "ctrl/switch/daemon/assembly.hpp"

namespace weir::control {

class JobService;
class PathFinder;

// Heartbeats wait for this lock, so its holders must not wait for files, devices or other locks.
class JobManager {
 public:
  JobManager(const config::SwitchConfig& config, pipeline::Dataplane& dataplane, PathFinder& paths);
  ~JobManager();

  // The control thread calls these.
  void poll();
  void expire();
  void port_closed(uint16_t port);
  void abort_all(const std::string& reason);

  std::vector<jobs::JobView> views() const;
  jobs::Totals totals() const;
  void abort(uint32_t id, const std::string& reason);
  jobs::Policy policy() const;
  void set_policy(const jobs::Policy& policy);  // As Registry::set_policy().
  // Admits no more jobs. The switch stops when the last has left.
  void drain();
  bool is_draining() const;

  // A controller calls these. The view leaves out the pins, which TableManager has.
  AggregatorView aggregator() const;
  std::vector<TreeView> trees() const;
  jobs::Installed install_tree(const jobs::Installation& installation);
  bool remove_tree(uint64_t key);  // False if there is none.

  // Holds off all job handling. Its holder may call views().
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() const {
    return std::unique_lock(mutex_);
  }

 private:
  // Holds the lock for as long as it exists, which for a temporary is its whole statement.
  struct Locked {
    JobService* operator->() const { return service; }
    std::unique_lock<std::recursive_mutex> guard;
    JobService* service;
  };
  Locked locked() const { return {lock(), service_.get()}; }

  const config::SwitchConfig& config_;
  const pipeline::Dataplane& dataplane_;
  mutable std::recursive_mutex mutex_;
  const std::unique_ptr<JobService> service_;
};

}  // namespace weir::control
