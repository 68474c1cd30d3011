#include "dataplane/port/device_port.hpp"

#include <rte_ethdev.h>

#include <array>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/port/flow_rules.hpp"

namespace weir::pipeline {

DevicePort::DevicePort(uint16_t id, dpdk::Ethdev device, const DeviceSettings& settings,
                       const Pools& pools)
    : Port(id, settings.mtu), device_(std::move(device)), pools_(pools) {
  configure(settings);
  start(settings);
  steer(settings);
  DevicePort::check_link();
}

DevicePort::~DevicePort() {
  if (is_link_cut_) device_.set_link(true);
}

void DevicePort::configure(const DeviceSettings& settings) {
  const dpdk::Capabilities& can = device_.capabilities();
  traits_.driver = can.driver;
  traits_.udp_port = settings.udp_port;
  traits_.max_mtu = std::min(can.max_mtu, kMaxMtu);
  traits_.is_nic = !can.is_virtual;
  traits_.behind_kernel = can.is_behind_kernel();
  traits_.holds_sender_back = can.quirks.holds_sender_back;
  traits_.queues = can.queues >= settings.cores ? settings.cores : 1;
  traits_.rx_checksum_offload = can.verifies_checksums;
  traits_.sends_chains = can.sends_chains;
  if (can.fills_checksums) {
    traits_.tx_checksum = TxChecksum::kOffload;
  } else if (!can.quirks.is_shared_memory) {
    traits_.tx_checksum = TxChecksum::kSoftware;
  }
  for (const dpdk::Ethdev& member : device_.members()) {
    traits_.members.push_back(member.name());
    traits_.is_nic |= !member.capabilities().is_virtual;
    traits_.behind_kernel |= member.capabilities().is_behind_kernel();
  }
  if (settings.is_isolated) traits_.arp_interface = can.kernel;
  const bool uses_rss = traits_.queues > 1 && can.rss_fields != 0 && !settings.is_isolated;
  if (uses_rss) traits_.steering = "RSS and software";

  device_.configure({.queues = traits_.queues,
                     .mtu = settings.mtu,
                     .rx_descriptors = settings.rx_descriptors,
                     .is_isolated = settings.is_isolated,
                     .uses_rss = uses_rss,
                     .sends_chains = can.sends_chains});
}

void DevicePort::start(const DeviceSettings& settings) {
  device_.start(pools_.frames.get());
  if (settings.rx_descriptors.value_or(device_.rx_descriptors()) != device_.rx_descriptors()) {
    throw std::runtime_error(fmt::format("the device takes {} RX descriptors, but not {}",
                                         device_.rx_descriptors(), *settings.rx_descriptors));
  }
  for (uint16_t queue = 0; queue < traits_.queues; ++queue) {
    rx_queues_.emplace_back(device_.id(), queue, device_.rx_descriptors(),
                            !traits_.holds_sender_back);
  }
  if (traits_.is_nic) traits_.rx_descriptors = device_.rx_descriptors();
  traits_.mac = settings.mac.value_or(device_.mac());
  if (settings.is_bridged) {
    device_.receive_all();
  } else {
    device_.receive_for(traits_.mac);
  }
}

void DevicePort::steer(const DeviceSettings& settings) {
  const bool is_isolated = settings.is_isolated;
  if (traits_.queues == 1 && !is_isolated) return;
  const LaneRules rules{device_.id(), settings.cores, traits_.queues, settings.address,
                        traits_.flows};
  if (!rules.steer_udp(settings.udp_port)) {
    if (!is_isolated) return;
    throw std::runtime_error(
        "the device refuses the flow rules that share it with the kernel: give the port a mac of "
        "its own");
  }
  // What no rule matches never reaches an isolated port.
  traits_.takes_roce = !is_isolated || (!settings.kernel_has_roce && rules.steer_other_roce());
  traits_.steering = !traits_.takes_roce || rules.steer_roce()
                         ? "flow rules"
                         : "flow rules, and software for RoCE";
}

uint32_t DevicePort::poll(uint16_t queue, Receiver& receiver, PortCounters& counters) {
  device_.serve(queue);
  RxQueue& rx = rx_queues_[queue];
  const std::span burst = rx.receive();
  if (burst.empty()) return 0;
  if (!is_up()) set_up(true);  // Do not wait for check_link(), since the frame may need a reply.

  std::array<Frame, kRxBurst> frames;
  size_t count = 0;
  for (rte_mbuf* const mbuf : burst) {
    Packet packet(mbuf);
    // The pipeline needs one segment, with room for metadata and a VLAN tag before it.
    if (mbuf->nb_segs != 1 || mbuf->pool != pools_.frames.get()) [[unlikely]] {
      const bool fits = mbuf->pkt_len <= Pools::kFrameBytes;
      packet = pools_.copy(*mbuf);
      if (!packet) {
        counters.count(fits ? Drop::kNoBuffer : Drop::kOversize);
        continue;
      }
    }
    frames[count].bytes = bytes_of(*packet);
    rte_prefetch0(frames[count].bytes.data());
    frames[count++].packet = std::move(packet);
  }
  receiver.receive(id(), std::span(frames).first(count), rx.is_backlogged());
  return burst.size();
}

uint32_t DevicePort::transmit(uint16_t queue, std::span<rte_mbuf*> frames,
                              PortCounters& /*counters*/) {
  return rte_eth_tx_burst(device_.id(), queue, frames.data(), static_cast<uint16_t>(frames.size()));
}

void DevicePort::set_mtu(uint32_t mtu) {
  device_.raise_mtu(mtu);
  Port::set_mtu(mtu);
}

void DevicePort::check_link() {
  rte_eth_link link{};
  uint64_t members_down = 0;
  for (size_t index = 0; index < device_.members().size(); ++index) {
    if (rte_eth_link_get_nowait(device_.members()[index].id(), &link) != 0 ||
        link.link_status == 0) {
      members_down |= uint64_t{1} << index;
    }
  }
  set_members_down(members_down);
  if (rte_eth_link_get_nowait(device_.id(), &link) != 0) return;
  set_up(link.link_status != 0);
  const bool has_speed = link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
  set_speed(has_speed ? uint64_t{link.link_speed} * 1'000'000 : 0);
}

void DevicePort::set_link_cut(bool cut) {
  // An isolated port's link is the kernel's too.
  if (cut == is_link_cut_ || traits_.arp_interface) return;
  if (device_.set_link(!cut)) {
    is_link_cut_ = cut;
  } else if (!cut) {
    throw std::runtime_error("the device does not bring its link back up");
  }
}

PortStatus DevicePort::status() const {
  PortStatus status;
  rte_eth_stats stats{};
  if (rte_eth_stats_get(device_.id(), &stats) == 0) status.missed = stats.imissed + stats.ierrors;

  const int count = rte_eth_xstats_get_names(device_.id(), nullptr, 0);
  if (count <= 0) return status;
  std::vector<rte_eth_xstat_name> names(static_cast<size_t>(count));
  std::vector<rte_eth_xstat> values(names.size());
  if (rte_eth_xstats_get_names(device_.id(), names.data(), static_cast<unsigned>(count)) == count &&
      rte_eth_xstats_get(device_.id(), values.data(), static_cast<unsigned>(count)) == count) {
    for (const auto& [index, value] : values)
      status.counters.emplace_back(names[index].name, value);
  }
  return status;
}

}  // namespace weir::pipeline
