#include "dataplane/dpdk/capabilities.hpp"

#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <stdexcept>
#include <string_view>

#include "dataplane/dpdk/page_pool.hpp"

namespace weir::dpdk {
namespace {

#ifdef RTE_ETH_DEV_BONDING_MEMBER
constexpr uint32_t kInBond = RTE_ETH_DEV_BONDING_MEMBER;
#else
constexpr uint32_t kInBond = RTE_ETH_DEV_BONDED_SLAVE;
#endif

Quirks quirks_of(std::string_view driver) {
  if (driver == "net_memif") {
    return {.holds_sender_back = true, .ignores_mtu = true, .is_shared_memory = true};
  }
  if (driver == "net_ring" || driver == "net_null" || driver == "net_pcap") {
    return {.holds_sender_back = true, .ignores_mtu = true};
  }
  if (driver == "net_af_packet") return {.ignores_mtu = true};
  if (driver == "net_af_xdp") return {.needs_page_buffers = true};
  if (driver == "net_virtio") return {.filters_only_on_request = true};
  if (driver == "net_vmxnet3") return {.restarts_for_mtu = true};
  if (driver == "net_ixgbe_vf" || driver == "net_e1000_igb_vf") return {.hides_refused_mac = true};
  return {};
}

uint32_t largest_mtu(const rte_eth_dev_info& info, const Quirks& quirks) {
  if (quirks.ignores_mtu) return UINT16_MAX;
  if (quirks.needs_page_buffers) return page_pool_frame_bytes() - RTE_ETHER_HDR_LEN - RTE_VLAN_HLEN;
  if (info.max_mtu != UINT16_MAX && info.max_rx_pktlen > info.max_mtu) return info.max_mtu;
  // A driver may state only its longest frame, and DPDK then refuses an MTU that exceeds that.
  return std::min<uint32_t>(info.max_mtu,
                            info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
}

}  // namespace

Capabilities Capabilities::of(uint16_t port) {
  rte_eth_dev_info info{};
  if (rte_eth_dev_info_get(port, &info) != 0) throw std::runtime_error("cannot query the device");
  const Quirks quirks = quirks_of(info.driver_name);
  const uint16_t queues = std::min(info.max_rx_queues, info.max_tx_queues);
  return {.driver = info.driver_name,
          .quirks = quirks,
          .kernel = KernelInterface::with_index(info.if_index),
          .is_virtual = rte_bus_name(rte_dev_bus(info.device)) == std::string_view("vdev"),
          .is_representor = (*info.dev_flags & RTE_ETH_DEV_REPRESENTOR) != 0,
          .is_in_bond = (*info.dev_flags & kInBond) != 0,
          .has_link_interrupt = (*info.dev_flags & RTE_ETH_DEV_INTR_LSC) != 0,
          .queues = quirks.is_shared_memory ? uint16_t{1} : queues,
          .max_mtu = largest_mtu(info, quirks),
          .verifies_checksums = (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM) != 0,
          .fills_checksums = (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0,
          .sends_chains = (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0,
          .rss_fields =
              info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP)};
}

}  // namespace weir::dpdk
