#include "dataplane/port/eswitch_offload.hpp"

#include <rte_errno.h>
#include <rte_flow.h>

#include <array>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::pipeline {
namespace {

constexpr wire::Mac kWholeMac = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
constexpr wire::Mac kGroupBit = {{1, 0, 0, 0, 0, 0}};
constexpr uint32_t kEmptyGroup = 1;

enum Priority : uint8_t { kForCores, kForHostMac, kForAnyOther };

std::runtime_error refusal(const char* what, const rte_flow_error& error) {
  return std::runtime_error(fmt::format(
      "{} ({})", what, error.message != nullptr ? error.message : rte_strerror(rte_errno)));
}

uint16_t proxy_of(uint16_t device) {
  uint16_t proxy = device;
  rte_flow_error error{};
  if (rte_flow_pick_transfer_proxy(device, &proxy, &error) != 0) {
    throw refusal("a device has no embedded switch", error);
  }
  return proxy;
}

}  // namespace

EswitchOffload::EswitchOffload(uint16_t uplink, const std::vector<Host>& hosts,
                               const wire::Mac& own)
    : proxy_(proxy_of(uplink)) {
  for (const Host& host : hosts) {
    if (proxy_of(host.device) != proxy_) {
      throw std::runtime_error("the ports are not on one embedded switch");
    }
    if (hosts.size() > 1 && host.macs.empty()) {
      throw std::runtime_error("with several host ports, each needs its 'macs' under 'dpu: hosts'");
    }
  }
  try {
    for (const Rule& rule : rules_for(uplink, hosts, own)) add(rule);
  } catch (...) {
    clear();
    throw;
  }
}

EswitchOffload::~EswitchOffload() { clear(); }

// The rules are static, because the cores cannot learn from frames that they never see.
std::vector<EswitchOffload::Rule> EswitchOffload::rules_for(uint16_t uplink,
                                                            const std::vector<Host>& hosts,
                                                            const wire::Mac& own) {
  const bool is_wire = hosts.size() == 1;
  const wire::Mac group = is_wire ? wire::kBroadcastMac : kGroupBit;
  std::vector<Rule> rules;
  const auto add_for = [&](uint16_t from, std::optional<uint16_t> any_other_to) {
    rules.push_back({kForCores, from, own, kWholeMac});
    rules.push_back({kForCores, from, group, group});
    for (const Host& host : hosts) {
      if (is_wire || host.device == from) continue;
      for (const wire::Mac& mac : host.macs) {
        rules.push_back({kForHostMac, from, mac, kWholeMac, host.device});
      }
    }
    if (any_other_to) rules.push_back({.priority = kForAnyOther, .from = from, .to = any_other_to});
  };
  add_for(uplink, is_wire ? std::optional(hosts.front().device) : std::nullopt);
  for (const Host& host : hosts) add_for(host.device, uplink);
  return rules;
}

void EswitchOffload::add(const Rule& rule) {
  const rte_flow_item_ethdev from{rule.from};
  const rte_flow_item_ethdev whole_port{UINT16_MAX};
  rte_flow_item_eth link{};
  rte_flow_item_eth link_mask{};
  wire::store(&link.hdr.dst_addr, rule.destination);
  wire::store(&link_mask.hdr.dst_addr, rule.mask);
  const std::array<rte_flow_item, 3> pattern = {{
      {.type = RTE_FLOW_ITEM_TYPE_REPRESENTED_PORT, .spec = &from, .mask = &whole_port},
      {.type = RTE_FLOW_ITEM_TYPE_ETH, .spec = &link, .mask = &link_mask},
      {.type = RTE_FLOW_ITEM_TYPE_END},
  }};
  rte_flow_attr attributes{};
  attributes.priority = rule.priority;
  attributes.transfer = 1;

  rte_flow_error error{};
  const auto create = [&](rte_flow_action_type type, const void* settings) {
    const std::array<rte_flow_action, 2> actions = {{{type, settings}, {RTE_FLOW_ACTION_TYPE_END}}};
    return rte_flow_create(proxy_, &attributes, pattern.data(), actions.data(), &error);
  };
  const rte_flow_action_ethdev to{rule.to.value_or(rule.from)};
  rte_flow* flow = create(
      rule.to ? RTE_FLOW_ACTION_TYPE_REPRESENTED_PORT : RTE_FLOW_ACTION_TYPE_PORT_REPRESENTOR, &to);
  if (flow == nullptr && !rule.to) {
    // If the driver lacks that action, jump to an empty group: a miss also goes to the representor.
    const rte_flow_action_jump miss{kEmptyGroup};
    flow = create(RTE_FLOW_ACTION_TYPE_JUMP, &miss);
  }
  if (flow == nullptr) throw refusal("the device refuses a flow rule", error);
  flows_.push_back(flow);
}

// Destroys the rules in reverse order, so that a port's catch-all never outlives its exceptions.
void EswitchOffload::clear() {
  for (; !flows_.empty(); flows_.pop_back()) {
    rte_flow_error error{};
    rte_flow_destroy(proxy_, flows_.back(), &error);
  }
}

}  // namespace weir::pipeline
