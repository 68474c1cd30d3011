// A port on any of DPDK's Ethernet devices.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/port/port.hpp"
#include "dataplane/port/rx_queue.hpp"

namespace weir::pipeline {

// An ethdev, closed with its owner.
class Device {
 public:
  // Finds the device that DPDK's device arguments name, and probes it if need be.
  explicit Device(const std::string& arguments);
  Device(Device&& other) noexcept;
  ~Device();

  uint16_t id() const { return *id_; }

 private:
  std::optional<uint16_t> id_;
  bool was_probed_ = false;
};

struct DeviceSettings {
  uint32_t mtu = 0;
  uint16_t cores = 1;
  uint16_t udp_port = 0;
  bool is_bridged = false;
  bool is_endpoint = false;
  std::optional<wire::Mac> mac;
  std::optional<wire::Ipv4> address;
};

class DevicePort : public Port {
 public:
  DevicePort(uint16_t id, Device device, const DeviceSettings& settings, const Pools& pools);

  uint16_t device() const { return device_.id(); }
  // Whether it shares the NIC with the kernel, and takes only Weir's flows.
  bool is_isolated() const { return is_isolated_; }

  uint32_t poll(uint16_t queue, Receiver& receiver, PortCounters& counters) override;
  uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames, PortCounters& counters) override;
  void set_mtu(uint32_t mtu) override;
  void check_link() override;
  PortStatus status() const override;

 private:
  void configure(const DeviceSettings& settings);
  void start(const DeviceSettings& settings);

  Device device_;
  const Pools& pools_;
  std::vector<RxQueue> rx_queues_;
  bool is_isolated_ = false;
  bool enforces_mtu_ = false;
};

}  // namespace weir::pipeline
