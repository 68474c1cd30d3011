// Asks the switches how much of an agent's links and memory is in use.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "ctrl/place/job.hpp"

namespace weir::place {

using Log = std::function<void(std::string_view)>;

class SwitchPoller {
 public:
  // Each switch has its own thread, so one that hangs delays nothing. Those threads call `log`.
  SwitchPoller(const Cluster& cluster, AgentId self, Log log);

  // What has been measured since the last call.
  std::map<Resource, uint64_t> take();

 private:
  void poll_switch(NodeId node, const std::vector<Resource>& resources,
                   const std::stop_token& stop);

  const Cluster& cluster_;
  Log log_;
  std::mutex mutex_;
  std::map<Resource, uint64_t> used_;
  std::vector<std::jthread> threads_;
};

}  // namespace weir::place
