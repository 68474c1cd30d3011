#include "dataplane/port/flow_rules.hpp"

#include <rte_flow.h>

#include <array>

namespace weir::pipeline {
namespace {

bool steer(uint16_t device, std::optional<wire::Ipv4> address, uint16_t udp_port, uint16_t queue) {
  rte_flow_item_ipv4 ip{};
  rte_flow_item_ipv4 ip_mask{};
  ip.hdr.dst_addr = rte_cpu_to_be_32(address.value_or(wire::Ipv4{}).value);
  ip_mask.hdr.dst_addr = UINT32_MAX;
  rte_flow_item_udp udp{};
  rte_flow_item_udp udp_mask{};
  udp.hdr.dst_port = rte_cpu_to_be_16(udp_port);
  udp_mask.hdr.dst_port = UINT16_MAX;
  const std::array<rte_flow_item, 4> pattern = {{
      {.type = RTE_FLOW_ITEM_TYPE_ETH},
      {.type = RTE_FLOW_ITEM_TYPE_IPV4,
       .spec = address ? &ip : nullptr,
       .mask = address ? &ip_mask : nullptr},
      {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
      {.type = RTE_FLOW_ITEM_TYPE_END},
  }};

  const rte_flow_action_queue target{queue};
  const std::array<rte_flow_action, 2> actions = {{
      {.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &target},
      {.type = RTE_FLOW_ACTION_TYPE_END},
  }};
  rte_flow_attr attributes{};
  attributes.ingress = 1;
  rte_flow_error error{};
  return rte_flow_create(device, &attributes, pattern.data(), actions.data(), &error) != nullptr;
}

}  // namespace

bool steer_lanes(uint16_t device, std::optional<wire::Ipv4> address, uint16_t udp_port,
                 uint16_t lanes, uint16_t queues) {
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    if (steer(device, address, udp_port + lane, lane % queues)) continue;
    rte_flow_error error{};
    rte_flow_flush(device, &error);
    return false;
  }
  return true;
}

}  // namespace weir::pipeline
