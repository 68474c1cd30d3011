// A fake NIC's choice of an RX queue: its flow rules, and RSS.
#pragma once

#include <rte_flow.h>

#include <cstdint>
#include <list>
#include <optional>

#include "dataplane/wire/net/frame.hpp"

namespace weir::test {

// The fields that rules and RSS look at, in network order.
struct Flow {
  uint32_t source = 0;
  uint32_t destination = 0;
  uint16_t source_port = 0;
  uint16_t destination_port = 0;

  // None unless the frame is UDP over IPv4.
  static std::optional<Flow> of(wire::Bytes frame) {
    const auto link = wire::parse_link(frame);
    if (!link || link->type != wire::kEtherTypeIpv4 ||
        frame.size() < link->bytes + sizeof(rte_ipv4_hdr) + sizeof(rte_udp_hdr)) {
      return std::nullopt;
    }
    const auto ip = wire::load<rte_ipv4_hdr>(&frame[link->bytes]);
    if (ip.version_ihl != RTE_IPV4_VHL_DEF || ip.next_proto_id != IPPROTO_UDP) return std::nullopt;
    const auto udp = wire::load<rte_udp_hdr>(&frame[link->bytes + sizeof ip]);
    return Flow{ip.src_addr, ip.dst_addr, udp.src_port, udp.dst_port};
  }

  Flow operator&(const Flow& mask) const {
    return {source & mask.source, destination & mask.destination,
            static_cast<uint16_t>(source_port & mask.source_port),
            static_cast<uint16_t>(destination_port & mask.destination_port)};
  }
  bool operator==(const Flow&) const = default;

  // Not Toeplitz's hash, so that a test can choose the queue: consecutive ports take turns.
  uint16_t hash() const { return rte_be_to_cpu_16(source_port); }
};

// Takes ingress rules that match Ethernet, IPv4 and UDP, and name one queue.
class FlowTable {
 public:
  // Returns null for any other rule.
  rte_flow* add(const rte_flow_attr& attributes, const rte_flow_item* pattern,
                const rte_flow_action* actions, uint16_t queues) {
    if (!attributes.ingress || attributes.egress || attributes.transfer || attributes.group != 0 ||
        pattern[0].type != RTE_FLOW_ITEM_TYPE_ETH || pattern[0].spec != nullptr ||
        pattern[1].type != RTE_FLOW_ITEM_TYPE_IPV4 || pattern[2].type != RTE_FLOW_ITEM_TYPE_UDP ||
        pattern[3].type != RTE_FLOW_ITEM_TYPE_END ||
        actions[0].type != RTE_FLOW_ACTION_TYPE_QUEUE ||
        actions[1].type != RTE_FLOW_ACTION_TYPE_END) {
      return nullptr;
    }
    const Rule rule{
        fields(pattern[1].spec, pattern[2].spec), fields(pattern[1].mask, pattern[2].mask),
        static_cast<const rte_flow_action_queue*>(actions->conf)->index, attributes.priority};
    return rule.queue < queues ? reinterpret_cast<rte_flow*>(&rules_.emplace_back(rule)) : nullptr;
  }
  bool remove(const rte_flow* flow) {
    return rules_.remove_if(
               [&](const Rule& rule) { return static_cast<const void*>(&rule) == flow; }) != 0;
  }
  void clear() { rules_.clear(); }
  size_t size() const { return rules_.size(); }

  std::optional<uint16_t> queue_for(const Flow& flow) const {
    const Rule* best = nullptr;
    for (const Rule& rule : rules_) {
      const bool matches = (flow & rule.mask) == (rule.flow & rule.mask);
      if (matches && (best == nullptr || rule.priority < best->priority)) best = &rule;
    }
    return best == nullptr ? std::nullopt : std::optional(best->queue);
  }

 private:
  struct Rule {
    Flow flow;
    Flow mask;
    uint16_t queue = 0;
    uint32_t priority = 0;
  };

  static Flow fields(const void* ip_item, const void* udp_item) {
    const auto ip = ip_item != nullptr ? wire::load<rte_ipv4_hdr>(ip_item) : rte_ipv4_hdr{};
    const auto udp = udp_item != nullptr ? wire::load<rte_udp_hdr>(udp_item) : rte_udp_hdr{};
    return {ip.src_addr, ip.dst_addr, udp.src_port, udp.dst_port};
  }

  std::list<Rule> rules_;
};

}  // namespace weir::test
