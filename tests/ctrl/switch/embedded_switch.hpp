// Stands in for a NIC's embedded switch, which no virtual device has. While one exists, it takes
// the test program's transfer rules, and says where they would send a frame.
#pragma once

#include <rte_flow.h>

#include <list>

#include "tests/ctrl/switch/frames.hpp"

namespace weir::test {

class EmbeddedSwitch {
 public:
  static constexpr int kToCores = -1;
  static inline EmbeddedSwitch* current = nullptr;

  EmbeddedSwitch() { current = this; }
  ~EmbeddedSwitch() { current = nullptr; }

  rte_flow* create(const rte_flow_attr& attributes, const rte_flow_item* pattern,
                   const rte_flow_action* actions, rte_flow_error& error) {
    Rule rule{attributes.group, attributes.priority};
    bool is_understood = attributes.transfer && !attributes.ingress && rules_.size() < capacity;
    for (; pattern->type != RTE_FLOW_ITEM_TYPE_END; ++pattern) {
      if (pattern->type == RTE_FLOW_ITEM_TYPE_REPRESENTED_PORT) {
        rule.from = static_cast<const rte_flow_item_ethdev*>(pattern->spec)->port_id;
      } else if (pattern->type == RTE_FLOW_ITEM_TYPE_ETH) {
        rule.destination = destination_in(pattern->spec);
        rule.mask = destination_in(pattern->mask);
      } else {
        is_understood = false;
      }
    }
    if (actions->type == RTE_FLOW_ACTION_TYPE_REPRESENTED_PORT) {
      rule.to = static_cast<const rte_flow_action_ethdev*>(actions->conf)->port_id;
    } else if (actions->type == RTE_FLOW_ACTION_TYPE_JUMP) {
      rule.next_group = static_cast<const rte_flow_action_jump*>(actions->conf)->group;
    } else {
      is_understood &=
          has_representor_action && actions->type == RTE_FLOW_ACTION_TYPE_PORT_REPRESENTOR &&
          static_cast<const rte_flow_action_ethdev*>(actions->conf)->port_id == rule.from;
    }
    error.message = "not on this stand-in";
    return is_understood ? reinterpret_cast<rte_flow*>(&rules_.emplace_front(rule)) : nullptr;
  }

  void destroy(rte_flow* flow) {
    rules_.remove_if([&](const Rule& rule) { return &rule == reinterpret_cast<Rule*>(flow); });
  }

  size_t rules() const { return rules_.size(); }

  // A device, or kToCores. Of rules with one priority, the newest wins.
  int destination(uint16_t from, const wire::Mac& mac, uint32_t group = 0) const {
    const Rule* best = nullptr;
    for (const Rule& rule : rules_) {
      const bool matches = rule.group == group && rule.from == from &&
                           (wire::to_integer(mac) & rule.mask) == rule.destination;
      if (matches && (best == nullptr || rule.priority < best->priority)) best = &rule;
    }
    if (best == nullptr) return kToCores;
    return best->next_group != 0 ? destination(from, mac, best->next_group) : best->to;
  }

  size_t capacity = SIZE_MAX;
  bool has_representor_action = true;

 private:
  struct Rule {
    uint32_t group = 0;
    uint32_t priority = 0;
    int from = -1;
    uint64_t destination = 0;
    uint64_t mask = 0;
    int to = kToCores;
    uint32_t next_group = 0;
  };

  static uint64_t destination_in(const void* item) {
    return wire::to_integer(
        wire::load<wire::Mac>(&static_cast<const rte_flow_item_eth*>(item)->hdr.dst_addr));
  }

  std::list<Rule> rules_;
};

}  // namespace weir::test
