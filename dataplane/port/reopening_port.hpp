// A port that follows a kernel interface by its name. When the interface is deleted and made again,
// as when a container restarts, the port gets a new device. Until then it is down.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "dataplane/port/port.hpp"

namespace weir::pipeline {

class ReopeningPort final : public Port {
 public:
  // After the first time, it is given the first device's address, which the peers still use.
  using Open = std::function<std::unique_ptr<Port>(uint32_t mtu, std::optional<wire::Mac> mac)>;

  ReopeningPort(uint16_t id, uint32_t mtu, std::string interface, Open open);

  uint32_t poll(uint16_t queue, Receiver& receiver, PortCounters& counters) override;
  uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames, PortCounters& counters) override;
  int arm(uint16_t queue) override;

  void set_mtu(uint32_t mtu) override;
  // Takes a device whose interface has gone away from the cores.
  void check_link() override;
  void set_link_cut(bool cut) override;
  bool is_link_cut() const override { return !is_lost() && device_->is_link_cut(); }
  PortStatus status() const override;
  std::optional<uint16_t> ethdev() const override;
  bool is_lost() const override { return live() == nullptr; }

  const std::string& interface() const { return interface_; }
  bool has_interface() const;
  // Call it on a lost port, after a grace period. If it throws, the port stays lost.
  void reopen();

 private:
  Port* live() const { return live_.load(std::memory_order_acquire); }

  const std::string interface_;
  const Open open_;
  unsigned index_;  // Of the interface that the device was opened on.
  std::unique_ptr<Port> device_;
  std::atomic<Port*> live_;  // Under RCU: the device, or null.
  uint64_t missed_before_ = 0;
};

}  // namespace weir::pipeline
