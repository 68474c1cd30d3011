// A link with a delay is two TAP devices, and a process that carries frames between them. Many
// kernels have no netem, and a switch's af_packet ports would bypass it.
#pragma once

#include <array>
#include <string>

#include "ctrl/config/fabric.hpp"
#include "dataplane/base/descriptor.hpp"

namespace weir::lab {

// Makes an interface in this thread's namespace. It lasts until the descriptor is closed.
Descriptor open_tap(const std::string& name);

// Starts the process in this thread's namespace. It runs until it is killed or a TAP is removed.
void start_carrying(const std::array<Descriptor, 2>& taps, const config::Fabric::Link& link);

}  // namespace weir::lab
