// The kernel socket on which one lane of an aggregator listens.
#pragma once

#include <cstdint>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir {

// Returns a closed descriptor, with errno set, if the bind fails. Fills in a port of 0.
Descriptor bind_lane(wire::Endpoint& endpoint);

struct ReceiveBuffer {
  uint32_t capacity = 0;  // In bytes, as the kernel charges them.
  uint32_t used = 0;
  uint32_t drops = 0;
};
ReceiveBuffer receive_buffer_of(const Descriptor& socket);

}  // namespace weir
