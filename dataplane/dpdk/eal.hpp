// Starts threads, and DPDK's run-time, without disturbing the program's signals or CPU affinity.
#pragma once

#include <rte_eal.h>
#include <rte_errno.h>

#include <csignal>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace weir::dpdk {

// The thread blocks all signals, as do the threads that it starts.
inline std::jthread start_thread(const std::string& name, std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<const sigset_t, decltype(restore)> restorer(&before, restore);
  return std::jthread([name, run = std::move(body)] {
    pthread_setname_np(pthread_self(), name.c_str());
    run();
  });
}

// Returns 0 or an errno. DPDK pins the thread that starts it, so this uses a thread of its own.
inline int init_eal(std::vector<std::string> arguments) {
  int error = 0;
  start_thread("weir-eal", [&] {
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    if (rte_eal_init(static_cast<int>(arguments.size()), argv.data()) >= 0) return;
    error = rte_errno != 0 ? rte_errno : EINVAL;
  }).join();
  return error;
}

}  // namespace weir::dpdk
