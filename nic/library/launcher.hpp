// Which rank of which job this process is, as its launcher has told it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "nic/library/variable.hpp"

namespace weir::host {

struct Identity {
  long world = 0;
  long rank = 0;
  std::string job = "default";  // Unless the user names one.
};

// Throws Error, which names the variable at fault.
Identity identity_from_environment();
// The local rank, or else the rank, if either is set.
Variable place_on_host();

// Whether the environment makes this process rank 0 of a launch that has room for so many ranks.
// Nothing if it does not, as when the launcher's one process has started the ranks itself.
std::optional<bool> leads_launch(long ranks);
// Whether the launcher says that all its ranks are on this host.
bool is_launch_local();
// "HOST:PORT" at which the launch's ranks meet if they have no switch, or nothing if it is unknown.
std::optional<std::string> launchers_rendezvous();

// It is the same on every host.
uint32_t stable_hash(std::string_view text);

}  // namespace weir::host
