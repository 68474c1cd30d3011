// A flow rule that steers UDP datagrams to one of a device's queues.
#pragma once

#include <rte_flow.h>

#include <array>
#include <optional>

#include "dataplane/wire/net/address.hpp"

namespace weir::dpdk {

struct UdpMatch {
  std::optional<wire::Ipv4> destination;
  std::optional<uint16_t> source_port;
  uint16_t destination_port = 0;
};

// Null if the device refuses. Every mask is all ones or all zeros, since many take no other.
// Of two rules that match, the one with the lower `priority` wins.
inline rte_flow* steer_udp(uint16_t device, const UdpMatch& match, uint16_t queue,
                           uint32_t priority = 0) {
  rte_flow_item_ipv4 ip{};
  rte_flow_item_ipv4 ip_mask{};
  ip.hdr.dst_addr = rte_cpu_to_be_32(match.destination.value_or(wire::Ipv4{}).value);
  ip_mask.hdr.dst_addr = UINT32_MAX;
  rte_flow_item_udp udp{};
  rte_flow_item_udp udp_mask{};
  udp.hdr.src_port = rte_cpu_to_be_16(match.source_port.value_or(0));
  udp_mask.hdr.src_port = match.source_port ? UINT16_MAX : 0;
  udp.hdr.dst_port = rte_cpu_to_be_16(match.destination_port);
  udp_mask.hdr.dst_port = UINT16_MAX;
  const std::array<rte_flow_item, 4> pattern = {{
      {.type = RTE_FLOW_ITEM_TYPE_ETH},
      {.type = RTE_FLOW_ITEM_TYPE_IPV4,
       .spec = match.destination ? &ip : nullptr,
       .mask = match.destination ? &ip_mask : nullptr},
      {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
      {.type = RTE_FLOW_ITEM_TYPE_END},
  }};

  const rte_flow_action_queue target{queue};
  const std::array<rte_flow_action, 2> actions = {{
      {.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &target},
      {.type = RTE_FLOW_ACTION_TYPE_END},
  }};
  rte_flow_attr attributes{};
  attributes.priority = priority;
  attributes.ingress = 1;
  rte_flow_error error{};
  return rte_flow_create(device, &attributes, pattern.data(), actions.data(), &error);
}

}  // namespace weir::dpdk
