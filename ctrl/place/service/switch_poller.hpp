// Asks the switches how much of an agent's links and memory is in use.
#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "ctrl/place/job.hpp"

namespace weir::place {

class SwitchPoller {
 public:
  // Each switch has its own thread, so one that hangs delays nothing.
  SwitchPoller(const Cluster& cluster, AgentId self);

  // What has been measured since the last call.
  std::map<Resource, uint64_t> take();

 private:
  void poll_switch(NodeId node, const std::vector<Resource>& resources,
                   const std::stop_token& stop);

  const Cluster& cluster_;
  std::mutex mutex_;
  std::map<Resource, uint64_t> used_;
  std::vector<std::jthread> threads_;
};

}  // namespace weir::place
