// A communicator's settings, from its caller and the environment.
#pragma once

#include <weir/weir.h>

#include <optional>
#include <string>

#include "nic/protocol/settings.hpp"
#include "nic/transport/transport.hpp"

namespace weir::host {

struct Identity {
  long world = 0;
  long rank = 0;
};

struct Setup {
  Settings settings;  // Its trees have only their endpoints.
  TransportRequest transport;
  bool debug = false;
};

// Both throw Error, which names the argument or variable at fault.
Identity identity_from_environment();
Setup make_setup(Identity identity, const char* job, const weir_options* given);

}  // namespace weir::host
