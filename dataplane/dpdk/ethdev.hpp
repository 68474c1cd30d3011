// The steps with an Ethernet device that the switch and the host's DPDK transport share.
#pragma once

#include <rte_ethdev.h>

#include <cstddef>
#include <optional>
#include <string>

#include "dataplane/wire/net/frame.hpp"

namespace weir::dpdk {

inline constexpr uint16_t kDescriptors = 1024;  // For each queue, in each direction.

// Returns the first probed port that DPDK's device arguments match.
inline std::optional<uint16_t> match_ethdev(const std::string& arguments) {
  rte_dev_iterator matches{};
  if (rte_eth_iterator_init(&matches, arguments.c_str()) != 0) return std::nullopt;
  const uint16_t port = rte_eth_iterator_next(&matches);
  if (port == RTE_MAX_ETHPORTS) return std::nullopt;
  rte_eth_iterator_cleanup(&matches);
  return port;
}

struct StartedEthdev {
  wire::Mac mac;
  uint16_t rx_descriptors = kDescriptors;
};

// Sets up a configured port's queues and starts it. Calls check(result, step) after each step,
// which must throw if the result is negative.
template <typename Check>
StartedEthdev start_ethdev(uint16_t port, uint16_t queues, rte_mempool* pool, Check check) {
  StartedEthdev started;
  uint16_t tx_descriptors = kDescriptors;
  check(rte_eth_dev_adjust_nb_rx_tx_desc(port, &started.rx_descriptors, &tx_descriptors),
        "size the queues of");
  const auto node = static_cast<unsigned>(rte_eth_dev_socket_id(port));
  for (uint16_t queue = 0; queue < queues; ++queue) {
    check(rte_eth_rx_queue_setup(port, queue, started.rx_descriptors, node, nullptr, pool),
          "receive on");
    check(rte_eth_tx_queue_setup(port, queue, tx_descriptors, node, nullptr), "send on");
  }
  check(rte_eth_dev_start(port), "start");
  rte_ether_addr mac{};
  check(rte_eth_macaddr_get(port, &mac), "read the address of");
  started.mac = wire::load<wire::Mac>(&mac);
  return started;
}

// Has the device finish the checksum of a UDP frame with no IP options. The device expects the
// pseudo-header's sum in the checksum field.
inline void offload_udp_checksum(rte_mbuf& frame, uint32_t link_bytes) {
  std::byte* const ip = rte_pktmbuf_mtod(&frame, std::byte*) + link_bytes;
  wire::store(ip + sizeof(wire::Ipv4Header) + offsetof(wire::UdpHeader, checksum),
              wire::fold(wire::load<wire::Ipv4Header>(ip).pseudo_sum()));
  frame.ol_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
  frame.tx_offload = rte_mbuf_tx_offload(link_bytes, sizeof(wire::Ipv4Header), 0, 0, 0, 0, 0);
}

inline bool has_verified_checksum(const rte_mbuf& frame) {
  return (frame.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_GOOD;
}

}  // namespace weir::dpdk
