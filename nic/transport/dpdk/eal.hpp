// DPDK's run-time inside someone else's process.
#pragma once

#include <string>

#include "nic/transport/transport.hpp"

namespace weir::host {

// Starts it once, quietly, with the caller's CPU affinity and signal handlers left as they were,
// and probes the device. Throws Error.
void start_eal(const EthdevAddress& address);

// DPDK's last complaints, for an error message.
std::string eal_log();

}  // namespace weir::host
