// UDP checksums that a device computes or verifies.
#pragma once

#include <rte_mbuf.h>

#include <cstddef>

#include "dataplane/wire/net/frame.hpp"

namespace weir::dpdk {

// Has the device finish the checksum of a UDP frame with no IP options. The device expects the
// pseudo-header's sum in the checksum field.
inline void offload_udp_checksum(rte_mbuf& frame, uint32_t link_bytes) {
  std::byte* const ip = rte_pktmbuf_mtod(&frame, std::byte*) + link_bytes;
  wire::store(ip + sizeof(wire::Ipv4Header) + offsetof(wire::UdpHeader, checksum),
              wire::fold(wire::load<wire::Ipv4Header>(ip).pseudo_sum()));
  frame.ol_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
  frame.tx_offload = rte_mbuf_tx_offload(link_bytes, sizeof(wire::Ipv4Header), 0, 0, 0, 0, 0);
}

// Whether the device vouches for the payload: its checksum is good, or was never finished because
// the frame has crossed no wire, as between virtual machines on one host.
inline bool has_verified_payload(const rte_mbuf& frame) {
  static_assert((RTE_MBUF_F_RX_L4_CKSUM_NONE & RTE_MBUF_F_RX_L4_CKSUM_GOOD) != 0 &&
                (RTE_MBUF_F_RX_L4_CKSUM_BAD & RTE_MBUF_F_RX_L4_CKSUM_GOOD) == 0);
  return (frame.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD) != 0;
}

// Such a frame must not be forwarded as it is.
inline bool has_unfinished_checksum(const rte_mbuf& frame) {
  return (frame.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_NONE;
}

}  // namespace weir::dpdk
