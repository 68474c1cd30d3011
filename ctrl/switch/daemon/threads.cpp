#include "ctrl/switch/daemon/threads.hpp"

#include <rte_lcore.h>

#include <algorithm>
#include <future>
#include <memory>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/eal.hpp"

namespace weir::control {
namespace {

// Returns an error message, or an empty string.
std::string pin_and_register(std::span<const uint32_t> cpus) {
  cpu_set_t set{};
  for (const uint32_t cpu : cpus) CPU_SET(cpu, &set);
  if (!cpus.empty() && sched_setaffinity(0, sizeof set, &set) != 0) {
    return fmt::format("CPU {} does not exist, or this process may not use it", cpus.front());
  }
  return rte_thread_register() == 0 ? "" : "DPDK has no lcore left: use fewer cores";
}

}  // namespace

std::vector<uint32_t> cpus_in(const cpu_set_t& set) {
  std::vector<uint32_t> cpus;
  for (uint32_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<uint32_t> allowed_cpus() {
  cpu_set_t set{};
  sched_getaffinity(0, sizeof set, &set);
  return cpus_in(set);
}

std::vector<uint32_t> cpus_other_than(const std::vector<uint32_t>& pinned) {
  std::vector<uint32_t> cpus = allowed_cpus();
  std::erase_if(cpus, [&](uint32_t cpu) { return std::ranges::count(pinned, cpu) != 0; });
  return cpus;
}

std::jthread start_dpdk_thread(const std::string& name, std::span<const uint32_t> cpus,
                               std::function<void()> body) {
  auto outcome = std::make_shared<std::promise<std::string>>();
  std::future<std::string> failure = outcome->get_future();
  std::jthread thread = dpdk::start_thread(name, [cpus, outcome, run = std::move(body)] {
    const std::string problem = pin_and_register(cpus);
    outcome->set_value(problem);
    if (!problem.empty()) return;
    run();
    rte_thread_unregister();
  });
  if (const std::string problem = failure.get(); !problem.empty())
    throw std::runtime_error(problem);
  return thread;
}

}  // namespace weir::control
