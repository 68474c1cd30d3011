// Has a NIC deliver each lane's packets to the core that owns the lane.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/wire/net/address.hpp"

namespace weir::pipeline {

// Lane n goes to queue n % queues; with an address, only what is sent to it. False, with no rule
// left behind, if the device refuses any.
bool steer_lanes(uint16_t device, std::optional<wire::Ipv4> address, uint16_t udp_port,
                 uint16_t lanes, uint16_t queues);

}  // namespace weir::pipeline
