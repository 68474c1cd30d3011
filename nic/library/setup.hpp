// A communicator's settings, from its caller and the environment.
#pragma once

#include <weir/weir.h>

#include <optional>
#include <string>

#include "nic/library/launcher.hpp"
#include "nic/protocol/settings.hpp"
#include "nic/transport/transport.hpp"

namespace weir::host {

// From 0 to 0, the kernel chooses.
struct PortRange {
  uint16_t first = 0;
  uint16_t last = 0;
};

struct Setup {
  Settings settings;  // Its trees have only their endpoints and roles.
  TransportRequest transport;
  PortRange ports;               // For the rank's aggregator.
  bool has_own_meeting = false;  // The options name the switches or the rendezvous.
  weir_quorum quorum{};  // As the options have it. Its fields serve calls, even if its ranks are 0.
  bool debug = false;
  wire::Encoding compression = wire::Encoding::kNative;
};

// These throw Error, which names the argument or variable at fault. What the options leave open
// comes from `inherited` if there is one, and else from the environment.
Setup make_setup(const Identity& identity, const char* job, const weir_options* given,
                 const Setup* inherited = nullptr);
PortRange rank_ports();

Duration to_timeout(double seconds);

}  // namespace weir::host
