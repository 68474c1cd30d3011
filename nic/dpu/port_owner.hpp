// The bridge that owns an interface before Weir does, and the commands to take and return it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace weir::dpu {

using Command = std::vector<std::string>;
// Returns what the command printed, or throws std::runtime_error with it. If a signal ended the
// command, that is a std::system_error for std::errc::interrupted.
using Runner = std::function<std::string(const Command&)>;

struct PortOwner {
  std::string name;  // For messages; empty if nothing forwards on the interface.
  uint32_t mtu = 0;
  std::vector<Command> take;
  std::vector<Command> release;  // Idempotent, and also valid after a partial `take`.
};

// Changes nothing. Throws if the interface is missing, or is held by something that it cannot
// restore.
PortOwner find_owner(const std::string& interface, const Runner& run);

}  // namespace weir::dpu
