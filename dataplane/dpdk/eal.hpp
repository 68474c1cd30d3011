// Starts DPDK's run-time without disturbing the calling thread.
#pragma once

#include <rte_eal.h>
#include <rte_errno.h>

#include <csignal>
#include <string>
#include <thread>
#include <vector>

namespace weir::dpdk {

// Returns 0 or an errno. It uses a thread of its own, because DPDK pins the thread that starts it,
// and DPDK's helper threads inherit that thread's signal mask.
inline int init_eal(std::vector<std::string> arguments) {
  int error = 0;
  std::thread([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    if (rte_eal_init(static_cast<int>(arguments.size()), argv.data()) >= 0) return;
    error = rte_errno != 0 ? rte_errno : EINVAL;
  }).join();
  return error;
}

}  // namespace weir::dpdk
