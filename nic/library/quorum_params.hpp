// The params of a job's or a call's quorum, from the caller and the environment.
#pragma once

#include <weir/weir.h>

#include "nic/protocol/settings.hpp"

namespace weir::host {

// Both throw Error, which names the field or variable at fault.
wire::QuorumParams job_quorum(const weir_quorum& given, const Settings& job);
// `given` may be null. What it leaves open comes from the job's quorum, or else from `of_job`.
wire::QuorumParams call_quorum(const weir_quorum* given, weir_quorum of_job, const Settings& job,
                               Duration timeout);

}  // namespace weir::host
