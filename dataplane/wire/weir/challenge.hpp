// How a peer proves that it gets what is sent to an address: it echoes a challenge that went there.
#pragma once

#include <cstdint>

#include "dataplane/wire/net/address.hpp"

namespace weir::wire {

// A challenge is never 0, and tells nothing about that of another address. `serial` should change
// with each proof, so that a late echo proves nothing.
uint64_t challenge_for(const Endpoint& address, uint64_t secret, uint64_t serial);

}  // namespace weir::wire
