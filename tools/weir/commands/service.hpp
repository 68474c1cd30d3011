// What the commands that run as services share.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "ctrl/config/fabric.hpp"
#include "dataplane/base/descriptor.hpp"

namespace weir::tools {

// Blocks SIGINT and SIGTERM and returns their signalfd, so that a signal during start-up still
// stops the service cleanly.
Descriptor catch_stop_signals();

// The same for SIGHUP, which asks for a reload.
Descriptor catch_hangups();
// Waits for the next signal on such a descriptor, and returns its number.
int take_signal(const Descriptor& signals);

// Runs a daemon of a fabric file until it gets a stop signal, and starts it anew from that file
// after each SIGHUP. If the file is refused, the daemon goes on as it was. `start` returns a
// function that serves until a descriptor is readable, and that owns the daemon.
using Serve = std::function<void(int stop)>;
void serve_fabric(const std::string& file,
                  const std::function<Serve(const config::Fabric&)>& start);

// Raises the soft limit on open files to the hard one.
void raise_descriptor_limit();
// Throws unless `count` more files can be open at once, if need be under a raised limit. A service
// calls it before it says that it is ready, or it might then accept no connection.
void require_spare_descriptors(size_t count);

// What a management server takes for its connections, and each thread that calls a switch's API.
inline constexpr size_t kServerDescriptors = 24;
inline constexpr size_t kClientDescriptors = 4;
// A memif client's socket, its region and its two eventfds.
inline constexpr size_t kMemifDescriptors = 4;

// How often the service manager wants WATCHDOG=1, for poll(): -1 if it does not.
int watchdog_interval_ms();

// The sd_notify protocol: one datagram to the socket that the service manager names.
void notify_service_manager(std::string_view state);

}  // namespace weir::tools
