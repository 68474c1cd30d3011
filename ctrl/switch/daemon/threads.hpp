// Starts the switch's threads with a name, a CPU affinity, and all signals blocked.
#pragma once

#include <sched.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace weir::control {

std::vector<uint32_t> cpus_in(const cpu_set_t& set);
std::vector<uint32_t> allowed_cpus();
// An empty result lets a thread run anywhere.
std::vector<uint32_t> cpus_other_than(const std::vector<uint32_t>& pinned);

// Starts a thread and registers it as an lcore, which gives it a cache in each pool. With no `cpus`
// it keeps the caller's affinity. Throws if either step fails.
std::jthread start_dpdk_thread(const std::string& name, std::span<const uint32_t> cpus,
                               std::function<void()> body);

}  // namespace weir::control
