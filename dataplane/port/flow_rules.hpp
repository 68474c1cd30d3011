// The flow rules that have a NIC deliver each lane's packets to the lane's core.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/wire/net/address.hpp"

namespace weir::pipeline {

struct LaneRules {
  uint16_t device = 0;
  uint16_t lanes = 1;
  uint16_t queues = 1;
  std::optional<wire::Ipv4> address;  // If set, only packets sent to it match.
  std::vector<std::string>& made;     // Describes each rule that the device holds.

  // Lane n has UDP port `first_port` + n. Leaves no rule behind if the device refuses any.
  bool steer_udp(uint16_t first_port) const;
  // All RoCE packets have one destination port, so these rules match the source port. Returns false
  // if the device refuses one. Those that it took stay.
  bool steer_roce() const;
  // Gives the first queue the RoCE packets that no lane's rule matches.
  bool steer_other_roce() const;
};

}  // namespace weir::pipeline
