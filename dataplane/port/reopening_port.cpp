#include "dataplane/port/reopening_port.hpp"

#include <net/if.h>

#include <cerrno>
#include <stdexcept>

namespace weir::pipeline {

ReopeningPort::ReopeningPort(uint16_t id, uint32_t mtu, std::string interface, Open open)
    : Port(id, mtu),
      interface_(std::move(interface)),
      open_(std::move(open)),
      index_(if_nametoindex(interface_.c_str())),
      device_(open_(mtu, std::nullopt)),
      live_(device_.get()) {
  traits_ = device_->traits();
  check_link();
}

uint32_t ReopeningPort::poll(uint16_t queue, Receiver& receiver, PortCounters& counters) {
  Port* const device = live();
  const uint32_t received = device == nullptr ? 0 : device->poll(queue, receiver, counters);
  if (received != 0 && !is_up()) set_up(true);  // The frames may need a reply.
  return received;
}

uint32_t ReopeningPort::transmit(uint16_t queue, std::span<rte_mbuf*> frames,
                                 PortCounters& counters) {
  Port* const device = live();
  return device == nullptr ? 0 : device->transmit(queue, frames, counters);
}

int ReopeningPort::arm(uint16_t queue) {
  Port* const device = live();
  return device == nullptr ? -1 : device->arm(queue);
}

void ReopeningPort::set_mtu(uint32_t mtu) {
  if (!is_lost()) device_->set_mtu(mtu);
  Port::set_mtu(mtu);
}

void ReopeningPort::check_link() {
  if (!is_lost()) {
    const unsigned index = if_nametoindex(interface_.c_str());
    const bool is_known = index != 0 || errno == ENODEV;
    if ((is_known && index != index_) || device_->is_lost()) live_ = nullptr;
  }
  if (is_lost()) return set_up(false);
  device_->check_link();
  set_up(device_->is_up());
  set_speed(device_->speed_bps());
}

void ReopeningPort::set_link_cut(bool cut) {
  if (!is_lost()) device_->set_link_cut(cut);
}

PortStatus ReopeningPort::status() const {
  PortStatus status = device_ ? device_->status() : PortStatus{};
  status.missed += missed_before_;
  return status;
}

std::optional<uint16_t> ReopeningPort::ethdev() const {
  return is_lost() ? std::nullopt : device_->ethdev();
}

bool ReopeningPort::has_interface() const { return if_nametoindex(interface_.c_str()) != 0; }

void ReopeningPort::reopen() {
  missed_before_ = status().missed;
  device_.reset();  // The new device has the old one's name in DPDK.
  index_ = if_nametoindex(interface_.c_str());
  std::unique_ptr<Port> opened = open_(mtu(), traits_.mac);
  if (opened->traits().queues != traits_.queues) {
    throw std::runtime_error("it has another number of queues now, which needs a restart");
  }
  device_ = std::move(opened);
  device_->set_link_cut(!is_started());
  live_ = device_.get();
  check_link();
}

}  // namespace weir::pipeline
