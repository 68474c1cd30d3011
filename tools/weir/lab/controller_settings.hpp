// A lab's controller. It has a namespace of its own, and a link to each host that is no part of the
// fabric, as a cluster's management network is.
#pragma once

#include <string>

#include "tools/weir/lab/layout.hpp"
#include "tools/weir/lab/site.hpp"

namespace weir::lab {

// Set aside for documentation, so it is nobody's.
inline constexpr const char* kControllerAddress = "192.0.2.1";

// What commands call it: "controller", unless a node has that name.
std::string controller_name(const Layout& layout);

// The fabric file, with the lab's addresses, ports and sockets filled in.
std::string controller_fabric(const Site& site, const Layout& layout);

// Makes its namespace, and gives each host the interface mgmt0.
void wire_controller(const Site& site, const Layout& layout);

}  // namespace weir::lab
