// Which rank of which job this process is, as its launcher has told it.
#pragma once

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

}  // namespace weir::host
