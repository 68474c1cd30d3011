// Has a NIC deliver each lane's packets to the core that owns the lane.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/wire/net/address.hpp"

namespace weir::pipeline {

// Steers lane n to queue n % queues. With an address, the rules match only packets sent to it.
// Returns false, and leaves no rule, if the device refuses any.
bool steer_lanes(uint16_t device, std::optional<wire::Ipv4> address, uint16_t udp_port,
                 uint16_t lanes, uint16_t queues);

}  // namespace weir::pipeline
