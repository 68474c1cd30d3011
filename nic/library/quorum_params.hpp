// The params of a job's or a call's quorum, from the caller and the environment.
#pragma once

#include <weir/weir.h>

#include "nic/protocol/settings.hpp"

namespace weir::host {

// Both throw Error, which names the field or variable at fault. `given` may be null.
wire::QuorumParams job_quorum(const weir_quorum* given, const Settings& job);
wire::QuorumParams call_quorum(const weir_quorum* given, const Settings& job);

}  // namespace weir::host
