#include "ctrl/switch/manage/device_manager.hpp"

#include <rte_errno.h>
#include <rte_ethdev.h>

#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {
namespace {

int make_promiscuous(uint16_t device, bool on) {
  return on ? rte_eth_promiscuous_enable(device) : rte_eth_promiscuous_disable(device);
}

}  // namespace

void DeviceManager::set_promiscuous(const std::vector<uint16_t>& ports, bool on) const {
  const auto guard = ports_.lock();
  bool has_device = false;
  std::vector<uint16_t> changed;
  for (const uint16_t id : ports) {
    const pipeline::Port& port = port_at(dataplane_, id);
    const std::optional<uint16_t> device = port.ethdev();
    has_device |= device.has_value();
    if (!device || (rte_eth_promiscuous_get(*device) == 1) == on) continue;
    // The driver of an isolated port would accept the call, and ignore it.
    const bool is_isolated = port.traits().arp_interface.has_value();
    if (const int error = is_isolated ? -ENOTSUP : make_promiscuous(*device, on); error != 0) {
      for (const uint16_t earlier : changed) make_promiscuous(earlier, !on);
      throw std::runtime_error(fmt::format(
          "port {} cannot change its promiscuous mode: {}", dataplane_.topology.port(id).name,
          is_isolated ? "it takes only Weir's flows from the kernel's NIC" : rte_strerror(-error)));
    }
    changed.push_back(*device);
  }
  if (!has_device) {
    throw std::invalid_argument("only an open device or interface port has a promiscuous mode");
  }
}

RxQueueView DeviceManager::rx_queue(uint16_t port, uint64_t queue) const {
  const auto guard = ports_.lock();
  const pipeline::Port& target = port_at(dataplane_, port);
  const uint16_t queues = target.traits().queues;
  if (queue >= queues) {
    throw std::invalid_argument(
        fmt::format("there is no queue {}: the last is {}", queue, queues - 1));
  }
  const auto index = static_cast<uint16_t>(queue);
  RxQueueView view{.core = queues > 1 ? index : dataplane_.home_core(port)};
  const std::optional<uint16_t> device = target.ethdev();
  if (!device) return view;
  if (rte_eth_rxq_info info{}; rte_eth_rx_queue_info_get(*device, index, &info) == 0) {
    view.descriptors = info.nb_desc;
    view.free_threshold = info.conf.rx_free_thresh;
    view.drops_when_full = info.conf.rx_drop_en != 0;
    view.is_scattered = info.scattered_rx != 0;
    if (info.mp != nullptr) view.pool = info.mp->name;
  }
  if (rte_eth_burst_mode mode{}; rte_eth_rx_burst_mode_get(*device, index, &mode) == 0) {
    view.burst_mode = mode.info;
  }
  return view;
}

std::vector<std::string> DeviceManager::flows(uint16_t port) const {
  return port_at(dataplane_, port).traits().flows;
}

}  // namespace weir::control
