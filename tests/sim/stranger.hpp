// A host that knows the wire format but no secret, and sends a switch whatever comes to mind.
#pragma once

#include <cstdint>

#include "tests/sim/switch.hpp"

namespace weir::sim {

// Each datagram comes from a port of its own, so that each answer is weighed against it alone.
void pester(Network& network, Node host, const Switch& target, Duration span, Random random);

}  // namespace weir::sim
