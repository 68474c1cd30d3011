// DPDK's run-time inside someone else's process.
#pragma once

#include <string>

#include "nic/transport/transport.hpp"

namespace weir::host {

// Starts DPDK once. It prints nothing, and leaves the caller's CPU affinity
// and signal handlers alone. Throws Error.
void start_eal(const EthdevAddress& address, uint16_t queues);

// Returns DPDK's last log lines, for an error message.
std::string eal_log();

}  // namespace weir::host
