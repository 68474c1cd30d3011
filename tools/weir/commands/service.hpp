// What the commands that run as services share.
#pragma once

#include <string_view>

#include "dataplane/base/descriptor.hpp"

namespace weir::tools {

// Blocks SIGINT and SIGTERM and returns their signalfd, so that a signal during start-up still
// stops the service cleanly.
Descriptor catch_stop_signals();

// How often the service manager wants WATCHDOG=1, for poll(): -1 if it does not.
int watchdog_interval_ms();

// The sd_notify protocol: one datagram to the socket that the service manager names.
void notify_service_manager(std::string_view state);

}  // namespace weir::tools
