// A port on a kernel interface. DPDK's af_packet driver moves the frames; this adds what it lacks:
// the link's state, the kernel's count of lost frames, jumbo MTUs and a way to sleep.
#pragma once

#include <cstdint>
#include <string>

#include "dataplane/port/device_port.hpp"

namespace weir::pipeline {

class InterfacePort final : public DevicePort {
 public:
  // Raises the interface's MTU to the port's, if it is lower.
  InterfacePort(uint16_t id, const std::string& interface, const DeviceSettings& settings,
                const Pools& pools);

  int arm(uint16_t /*queue*/) override { return socket_; }
  void set_mtu(uint32_t mtu) override;
  void check_link() override;
  PortStatus status() const override;
  bool is_lost() const override;

 private:
  std::string interface_;
  int socket_;  // The driver owns it.
  uint64_t missed_ = 0;
};

}  // namespace weir::pipeline
