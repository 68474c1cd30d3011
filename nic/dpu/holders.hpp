// What forwards on an interface before Weir does, and the commands that make it let go and resume.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace weir::dpu {

using Command = std::vector<std::string>;
// Returns what the command printed, or throws std::runtime_error with it.
using Runner = std::function<std::string(const Command&)>;

struct Holding {
  std::string holder;  // In words; empty if nothing forwards on the interface.
  uint32_t mtu = 0;
  std::vector<Command> take;
  std::vector<Command> release;  // Right after any part of `take`, and after themselves.
};

// Changes nothing. Throws if the interface is missing, or is held by something that it cannot
// restore.
Holding find_holding(const std::string& interface, const Runner& run);

}  // namespace weir::dpu
