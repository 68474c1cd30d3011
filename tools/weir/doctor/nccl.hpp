// Whether NCCL, in this environment, will find the plugin and use it.
#pragma once

#include "tools/weir/doctor/checks.hpp"

namespace weir::doctor {

// Puts the settings of NCCL's own files into the environment, as NCCL does.
void load_nccl_files();

// It starts the plugin, and has it sum through the switch as a job of one host.
Findings check_nccl(const Machine& machine, bool can_reach_switch);

}  // namespace weir::doctor
