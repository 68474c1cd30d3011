#include "dataplane/port/device_port.hpp"

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include <array>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/port/flow_rules.hpp"

namespace weir::pipeline {
namespace {

void check(int result, const std::string& what) {
  if (result < 0)
    throw std::runtime_error(fmt::format("cannot {}: {}", what, rte_strerror(-result)));
}

std::optional<uint16_t> find_device(const std::string& arguments) {
  uint16_t id = 0;
  const bool names_representor = arguments.find("representor=") != std::string::npos;
  const std::string name = arguments.substr(0, arguments.find(','));
  if (!names_representor && rte_eth_dev_get_port_by_name(name.c_str(), &id) == 0) return id;
  return dpdk::match_ethdev(arguments);
}

// A full ring of these drivers makes its sender wait, and loses nothing.
bool holds_sender_back(const std::string& driver) {
  return driver == "net_memif" || driver == "net_ring" || driver == "net_null" ||
         driver == "net_pcap";
}

// These drivers carry whatever fits their buffers, but reject an MTU above 1500.
bool ignores_mtu(const std::string& driver) {
  return driver == "net_af_packet" || holds_sender_back(driver);
}

}  // namespace

Device::Device(const std::string& arguments) : id_(find_device(arguments)) {
  if (id_) return;
  if (rte_dev_probe(arguments.c_str()) == 0) id_ = find_device(arguments);
  if (!id_) throw std::runtime_error("DPDK finds no Ethernet device in '" + arguments + "'");
  was_probed_ = true;
}

Device::Device(Device&& other) noexcept
    : id_(std::exchange(other.id_, std::nullopt)), was_probed_(other.was_probed_) {}

Device::~Device() {
  rte_eth_dev_info info{};
  if (!id_ || rte_eth_dev_info_get(*id_, &info) != 0) return;
  const bool has_siblings = rte_eth_find_next_of(0, info.device) != *id_ ||
                            rte_eth_find_next_of(*id_ + 1, info.device) != RTE_MAX_ETHPORTS;
  rte_eth_dev_stop(*id_);
  rte_eth_dev_close(*id_);
  if (was_probed_ && !has_siblings) rte_dev_remove(info.device);
}

DevicePort::DevicePort(uint16_t id, Device device, const DeviceSettings& settings,
                       const Pools& pools)
    : Port(id, settings.mtu), device_(std::move(device)), pools_(pools) {
  configure(settings);
  start(settings);
  DevicePort::check_link();
}

void DevicePort::configure(const DeviceSettings& settings) {
  rte_eth_dev_info info{};
  check(rte_eth_dev_info_get(device_.id(), &info), "query the device");
  traits_.driver = info.driver_name;
  traits_.udp_port = settings.udp_port;
  enforces_mtu_ = !ignores_mtu(traits_.driver);
  traits_.max_mtu = enforces_mtu_ ? std::min<uint32_t>(info.max_mtu, kMaxMtu) : kMaxMtu;
  traits_.behind_kernel = traits_.driver == "net_af_packet" || traits_.driver == "net_af_xdp" ||
                          traits_.driver == "net_tap";
  traits_.holds_sender_back = holds_sender_back(traits_.driver);
  // A client of the memif driver may bring fewer rings than it is offered.
  const bool has_queues = std::min(info.max_rx_queues, info.max_tx_queues) >= settings.cores &&
                          traits_.driver != "net_memif";
  traits_.queues = has_queues ? settings.cores : 1;

  rte_eth_conf conf{};
  conf.rxmode.mtu = enforces_mtu_ ? settings.mtu : RTE_ETHER_MTU;
  conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
  conf.txmode.offloads =
      info.tx_offload_capa & (RTE_ETH_TX_OFFLOAD_UDP_CKSUM | RTE_ETH_TX_OFFLOAD_MULTI_SEGS);
  traits_.rx_checksum_offload = conf.rxmode.offloads != 0;
  traits_.sends_chains = (conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0;
  if ((conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0) {
    traits_.tx_checksum = TxChecksum::kOffload;
  } else if (traits_.driver != "net_memif") {
    traits_.tx_checksum = TxChecksum::kSoftware;
  }

  const uint64_t hashed =
      info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP);
  if (traits_.queues > 1 && hashed != 0) {
    conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    conf.rx_adv_conf.rss_conf.rss_hf = hashed;
    traits_.steering = "RSS and software";
  }

  const bool shares_with_kernel = traits_.driver.find("mlx") != std::string::npos;
  rte_flow_error error{};
  is_isolated_ = shares_with_kernel && settings.is_endpoint && !settings.mac &&
                 rte_flow_isolate(device_.id(), 1, &error) == 0;
  check(rte_eth_dev_configure(device_.id(), traits_.queues, traits_.queues, &conf),
        fmt::format("configure the device for an MTU of {}", settings.mtu));
}

void DevicePort::start(const DeviceSettings& settings) {
  const uint16_t device = device_.id();
  const auto check_step = [](int result, const char* step) {
    check(result, fmt::format("{} the device", step));
  };
  const auto started = dpdk::start_ethdev(device, traits_.queues, pools_.frames.get(), check_step);
  for (uint16_t queue = 0; queue < traits_.queues; ++queue) {
    rx_queues_.emplace_back(device, queue, started.rx_descriptors, !traits_.holds_sender_back);
  }
  traits_.mac = settings.mac.value_or(started.mac);
  if (settings.is_bridged || settings.mac) {
    // A device with no MAC filter does not support this call, and does not need it.
    const int result = rte_eth_promiscuous_enable(device);
    if (result != -ENOTSUP) check(result, "make the device promiscuous");
  }

  if (traits_.queues == 1 && !is_isolated_) return;
  const LaneRules rules{device, settings.cores, traits_.queues, settings.address};
  if (rules.steer_udp(settings.udp_port)) {
    // An isolated port leaves RoCE's UDP port to the kernel.
    traits_.steering =
        is_isolated_ || rules.steer_roce() ? "flow rules" : "flow rules, and software for RoCE";
  } else if (is_isolated_) {
    throw std::runtime_error(
        "the device refuses the flow rules that share it with the kernel: give the port a mac of "
        "its own to take all of it");
  }
}

uint32_t DevicePort::poll(uint16_t queue, Receiver& receiver, PortCounters& counters) {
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
  uint16_t device_mtu = 0;
  check(rte_eth_dev_get_mtu(device_.id(), &device_mtu), "read the device's MTU");
  // Many devices refuse an MTU change while they run, so tell the device only if the MTU grows.
  if (enforces_mtu_ && mtu > device_mtu) {
    check(rte_eth_dev_set_mtu(device_.id(), static_cast<uint16_t>(mtu)),
          "raise the MTU while the device runs; set it in the file and restart");
  }
  Port::set_mtu(mtu);
}

void DevicePort::check_link() {
  rte_eth_link link{};
  if (rte_eth_link_get_nowait(device_.id(), &link) != 0) return;
  set_up(link.link_status != 0);
  const bool has_speed = link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
  set_speed(has_speed ? uint64_t{link.link_speed} * 1'000'000 : 0);
}

PortStatus DevicePort::status() const {
  PortStatus status{.speed_bps = enforces_mtu_ ? speed_bps() : 0};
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
