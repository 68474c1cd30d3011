#include "dataplane/port/flow_rules.hpp"

#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/flow.hpp"
#include "dataplane/wire/roce/connect.hpp"

namespace weir::pipeline {
namespace {

bool steer(const LaneRules& rules, uint16_t lane, std::optional<uint16_t> source_port,
           uint16_t destination_port, uint32_t priority = 0) {
  const auto queue = static_cast<uint16_t>(lane % rules.queues);
  if (dpdk::steer_udp(rules.device, {rules.address, source_port, destination_port}, queue,
                      priority) == nullptr) {
    return false;
  }
  rules.made.push_back(fmt::format(
      "{}udp {}dst {} => queue {}",
      rules.address ? fmt::format("ipv4 dst {} ", to_string(*rules.address)) : "",
      source_port ? fmt::format("src {} ", *source_port) : "", destination_port, queue));
  return true;
}

}  // namespace

bool LaneRules::steer_udp(uint16_t first_port) const {
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    if (steer(*this, lane, std::nullopt, first_port + lane)) continue;
    rte_flow_error error{};
    rte_flow_flush(device, &error);
    made.clear();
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

bool LaneRules::steer_other_roce() const {
  return steer(*this, 0, std::nullopt, wire::kRocePort, 1);
}

}  // namespace weir::pipeline
