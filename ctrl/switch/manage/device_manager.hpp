// What testpmd's users ask of a port's device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ctrl/switch/manage/port_manager.hpp"

namespace weir::control {

class DeviceManager {
 public:
  DeviceManager(const pipeline::Dataplane& dataplane, const PortManager& ports)
      : dataplane_(dataplane), ports_(ports) {}

  // Ports that have no device are left out, unless none of them has one.
  void set_promiscuous(const std::vector<uint16_t>& ports, bool on) const;
  RxQueueView rx_queue(uint16_t port, uint64_t queue) const;
  // The rules that steer packets to the port's queues.
  std::vector<std::string> flows(uint16_t port) const;

 private:
  const pipeline::Dataplane& dataplane_;
  const PortManager& ports_;
};

}  // namespace weir::control
