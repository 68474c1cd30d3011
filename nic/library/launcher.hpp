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

// Whether the environment makes this process rank 0 of its launch. Nothing if it gives no rank.
std::optional<bool> leads_launch();
// "HOST:PORT" at which the launch's ranks meet if they have no switch, or nothing if it is unknown.
std::optional<std::string> launchers_rendezvous();

// It is the same on every host.
uint32_t stable_hash(std::string_view text);

}  // namespace weir::host
