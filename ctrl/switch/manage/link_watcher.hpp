// The thread that asks the devices about their links, and reopens ports. Either may take long.
#pragma once

#include <map>
#include <string>
#include <thread>

#include "ctrl/switch/manage/port_manager.hpp"
#include "dataplane/socket/doorbell.hpp"

namespace weir::pipeline {
class ReopeningPort;
}

namespace weir::control {

class LinkWatcher {
 public:
  LinkWatcher(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
              PortManager& ports);
  ~LinkWatcher();

 private:
  struct Outage {
    Time retry_at;
    std::string logged_error;
  };

  void run();
  void recover(pipeline::ReopeningPort& port);

  pipeline::Dataplane& dataplane_;
  PortManager& ports_;
  std::map<uint16_t, Outage> outages_;  // By port.
  Doorbell stop_;
  std::jthread thread_;
};

}  // namespace weir::control
