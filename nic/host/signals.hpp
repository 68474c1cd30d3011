// The signals of a job with a stage.
#pragma once

#include "nic/host/meter.hpp"
#include "nic/library/signals.hpp"

namespace weir::host::shm {

// `job` is what the job of all ranks has seen. `is_staged` says whether large calls take the stage.
Observations on_one_host(Observations job, const Meter::Reading& stage, bool is_staged);
Observations on_several_hosts(Observations job, Observations first_ranks, bool is_staged);

}  // namespace weir::host::shm
