// Decides whether a DPU's other traffic stays in hardware, and says so.
#pragma once

#include <memory>

#include "ctrl/config/switch_config.hpp"
#include "dataplane/port/eswitch_offload.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {

// Null where software is to forward. Throws if the config demands what the ports cannot do.
std::unique_ptr<pipeline::Bypass> start_offload(const config::SwitchConfig& config,
                                                const pipeline::Dataplane& dataplane);

}  // namespace weir::control
