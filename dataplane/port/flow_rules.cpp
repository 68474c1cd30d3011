#include "dataplane/port/flow_rules.hpp"

#include <rte_flow.h>

#include <array>

#include "dataplane/wire/roce/connect.hpp"

namespace weir::pipeline {
namespace {

// Every mask is all ones or all zeros, since many devices take no other.
bool steer(const LaneRules& rules, uint16_t lane, std::optional<uint16_t> source_port,
           uint16_t destination_port) {
  rte_flow_item_ipv4 ip{};
  rte_flow_item_ipv4 ip_mask{};
  ip.hdr.dst_addr = rte_cpu_to_be_32(rules.address.value_or(wire::Ipv4{}).value);
  ip_mask.hdr.dst_addr = UINT32_MAX;
  rte_flow_item_udp udp{};
  rte_flow_item_udp udp_mask{};
  udp.hdr.src_port = rte_cpu_to_be_16(source_port.value_or(0));
  udp_mask.hdr.src_port = source_port ? UINT16_MAX : 0;
  udp.hdr.dst_port = rte_cpu_to_be_16(destination_port);
  udp_mask.hdr.dst_port = UINT16_MAX;
  const std::array<rte_flow_item, 4> pattern = {{
      {.type = RTE_FLOW_ITEM_TYPE_ETH},
      {.type = RTE_FLOW_ITEM_TYPE_IPV4,
       .spec = rules.address ? &ip : nullptr,
       .mask = rules.address ? &ip_mask : nullptr},
      {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
      {.type = RTE_FLOW_ITEM_TYPE_END},
  }};

  const rte_flow_action_queue target{static_cast<uint16_t>(lane % rules.queues)};
  const std::array<rte_flow_action, 2> actions = {{
      {.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &target},
      {.type = RTE_FLOW_ACTION_TYPE_END},
  }};
  rte_flow_attr attributes{};
  attributes.ingress = 1;
  rte_flow_error error{};
  return rte_flow_create(rules.device, &attributes, pattern.data(), actions.data(), &error) !=
         nullptr;
}

}  // namespace

bool LaneRules::steer_udp(uint16_t first_port) const {
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    if (steer(*this, lane, std::nullopt, first_port + lane)) continue;
    rte_flow_error error{};
    rte_flow_flush(device, &error);
    return false;
  }
  return true;
}

bool LaneRules::steer_roce() const {
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    if (!steer(*this, lane, wire::source_port_for(lane), wire::kRocePort)) return false;
  }
  return true;
}

}  // namespace weir::pipeline
