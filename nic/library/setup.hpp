// A communicator's settings, from its caller and the environment.
#pragma once

#include <weir/weir.h>

#include <optional>
#include <string>

#include "nic/library/launcher.hpp"
#include "nic/protocol/settings.hpp"
#include "nic/transport/transport.hpp"

namespace weir::host {

struct Setup {
  Settings settings;  // Its trees have only their endpoints.
  TransportRequest transport;
  bool debug = false;
};

// Throws Error, which names the argument or variable at fault.
Setup make_setup(const Identity& identity, const char* job, const weir_options* given);

}  // namespace weir::host
