#pragma once

#include <string>

#include "ctrl/config/switch_config.hpp"
#include "tools/weir/lab/layout.hpp"

namespace weir::lab {

// The resolved config of a node that runs a switch. Its ports have their interfaces' names.
config::SwitchConfig switch_settings(const Layout& layout, NodeId id,
                                     const std::string& management_socket);

}  // namespace weir::lab
