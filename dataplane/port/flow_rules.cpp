#include "dataplane/port/flow_rules.hpp"

#include "dataplane/dpdk/flow.hpp"
#include "dataplane/wire/roce/connect.hpp"

namespace weir::pipeline {
namespace {

bool steer(const LaneRules& rules, uint16_t lane, std::optional<uint16_t> source_port,
           uint16_t destination_port) {
  return dpdk::steer_udp(rules.device, {rules.address, source_port, destination_port},
                         lane % rules.queues) != nullptr;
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
