// A port on any of DPDK's Ethernet devices.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/port/port.hpp"
#include "dataplane/port/rx_queue.hpp"

namespace weir::pipeline {

struct DeviceSettings {
  uint32_t mtu = 0;
  uint16_t cores = 1;
  uint16_t udp_port = 0;
  bool is_bridged = false;
  std::optional<wire::Mac> mac;
  std::optional<wire::Ipv4> address;
  std::optional<uint16_t> rx_descriptors;
  bool is_isolated = false;      // It takes only Weir's flows from a NIC that the kernel shares.
  bool kernel_has_roce = false;  // On that NIC.
};

class DevicePort : public Port {
 public:
  DevicePort(uint16_t id, dpdk::Ethdev device, const DeviceSettings& settings, const Pools& pools);
  ~DevicePort() override;

  uint16_t device() const { return device_.id(); }

  uint32_t poll(uint16_t queue, Receiver& receiver, PortCounters& counters) override;
  uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames, PortCounters& counters) override;
  void set_mtu(uint32_t mtu) override;
  void check_link() override;
  void set_link_cut(bool cut) override;
  bool is_link_cut() const override { return is_link_cut_; }
  PortStatus status() const override;
  std::optional<uint16_t> ethdev() const override { return device(); }

 private:
  void configure(const DeviceSettings& settings);
  void start(const DeviceSettings& settings);
  void steer(const DeviceSettings& settings);

  dpdk::Ethdev device_;
  const Pools& pools_;
  std::vector<RxQueue> rx_queues_;
  bool is_link_cut_ = false;
};

}  // namespace weir::pipeline
