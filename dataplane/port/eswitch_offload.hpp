// Has a DPU's embedded switch carry what is not for Weir, so that no core ever sees it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/wire/net/address.hpp"

struct rte_flow;

namespace weir::pipeline {

class EswitchOffload {
 public:
  struct Host {
    uint16_t device = 0;
    std::vector<wire::Mac> macs;  // The MACs behind this port. A single host needs none.
  };

  // Frames for `own`, and those that need flooding or may be ARP requests, still reach the cores.
  // The devices must be running. Throws std::runtime_error, with no rule left behind, if any is
  // refused.
  EswitchOffload(uint16_t uplink, const std::vector<Host>& hosts, const wire::Mac& own);
  EswitchOffload(const EswitchOffload&) = delete;
  EswitchOffload& operator=(const EswitchOffload&) = delete;
  ~EswitchOffload();

  size_t rules() const { return flows_.size(); }

 private:
  struct Rule {
    uint32_t priority = 0;  // The lowest wins.
    uint16_t from = 0;
    wire::Mac destination;
    wire::Mac mask;
    std::optional<uint16_t> to;  // None for the cores.
  };

  static std::vector<Rule> rules_for(uint16_t uplink, const std::vector<Host>& hosts,
                                     const wire::Mac& own);
  void add(const Rule& rule);
  void clear();

  uint16_t proxy_ = 0;  // The device that manages the embedded switch.
  std::vector<rte_flow*> flows_;
};

}  // namespace weir::pipeline
