// The checks of a machine. `planned` is the switch that is to run on it, or null.
#pragma once

#include <string>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/switch/daemon/machine.hpp"
#include "tools/weir/doctor/finding.hpp"

namespace weir::doctor {

using control::Machine;

Findings check_memory(const Machine& machine, const config::SwitchConfig* planned);
Findings check_cpus(const Machine& machine, const config::SwitchConfig* planned);
Findings check_numa(const Machine& machine, const config::SwitchConfig* planned);
Findings check_socket_buffers(const Machine& machine);

// Checks the drivers, binding and permissions of the planned ports, or else of every network card.
Findings check_devices(const Machine& machine, const config::SwitchConfig* planned);

// These two try sockets of this very machine.
bool is_running(const config::SwitchConfig& planned);
Findings check_addresses(const config::SwitchConfig& planned);

}  // namespace weir::doctor
