// The poll-mode drivers that this build's DPDK would load.
#pragma once

#include <optional>
#include <string>

#include "ctrl/switch/daemon/machine.hpp"

namespace weir::doctor {

std::string driver_folder();

// Names are those of the libraries: "ice" is librte_net_ice. A DPDK with no folder of drivers has
// them linked in, and is taken to have them all.
bool has_driver(const control::Machine& machine, const std::string& name);
// The driver for a PCI device's folder: none if DPDK has none, and empty if that cannot be told.
std::optional<std::string> driver_for_card(const control::Machine& machine,
                                           const std::string& folder);
// The driver that a virtual device's name asks for.
std::optional<std::string> driver_for_name(const control::Machine& machine,
                                           const std::string& device);

}  // namespace weir::doctor
