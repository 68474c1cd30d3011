// A lab's controller. It has a namespace of its own, and a link to each host that is no part of the
// fabric, as a cluster's management network is.
#pragma once

#include <string>

#include "tools/weir/lab/layout.hpp"
#include "tools/weir/lab/state_directory.hpp"

namespace weir::lab {

// This address is reserved for documentation (RFC 5737), so no real host has it.
inline constexpr const char* kControllerAddress = "192.0.2.1";

// The controller's name in commands: "controller", with '_' appended if a node has that name.
std::string controller_name(const Layout& layout);

// The fabric file, with the lab's addresses, ports and sockets filled in.
std::string controller_fabric(const StateDirectory& state, const Layout& layout);

// Makes the controller's namespace, and gives each host the interface mgmt0.
void wire_controller(const StateDirectory& state, const Layout& layout);

}  // namespace weir::lab
