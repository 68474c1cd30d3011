// The switch's threads: named, deaf to signals, and on the right CPUs.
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

// It and the threads that it starts leave every signal to the program's own threads.
std::jthread start_thread(const std::string& name, std::function<void()> body);

// Also gives it an lcore's number, and so a cache in each pool. With no `cpus` it may run wherever
// its maker may. Throws if it cannot be set up so.
std::jthread start_dpdk_thread(const std::string& name, std::span<const uint32_t> cpus,
                               std::function<void()> body);

}  // namespace weir::control
