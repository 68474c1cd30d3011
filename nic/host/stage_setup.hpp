// How a job's ranks set up their stage, or agree to go without one.
#pragma once

#include <optional>

#include "nic/host/stage_driver.hpp"

namespace weir::host::shm {

// How many calls set_up_stage() makes in a job that has a roster, whatever it finds.
inline constexpr uint32_t kSetupCalls = 3;

// Every rank gets its parts, or none does. It throws Error if the job has failed.
std::optional<Parts> set_up_stage(const std::shared_ptr<Communicator>& job);

}  // namespace weir::host::shm
