// The checks of a machine. `planned` is the switch that is to run on it, or null.
#pragma once

#include <string>

#include "ctrl/config/switch_config.hpp"
#include "tools/weir/doctor/finding.hpp"
#include "tools/weir/doctor/machine.hpp"

namespace weir::doctor {

Findings check_hugepages(const Machine& machine, const config::SwitchConfig* planned);
Findings check_cpus(const Machine& machine, const config::SwitchConfig* planned);
Findings check_numa(const Machine& machine, const config::SwitchConfig* planned);
Findings check_socket_buffers(const Machine& machine);

// Where this build's DPDK finds its poll-mode drivers.
std::string driver_folder();
// Checks the drivers, binding and permissions of the planned ports, or else of every network card.
Findings check_devices(const Machine& machine, const config::SwitchConfig* planned);

inline bool is_pci(const config::Port& port) {
  return port.kind == config::PortKind::kDevice && config::is_pci_address(port.device);
}

}  // namespace weir::doctor
