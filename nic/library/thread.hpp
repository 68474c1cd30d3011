// Starts the library's own threads.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>

namespace weir::host {

// The thread blocks all signals, so that the program's own threads get them.
template <typename Work>
std::thread start_thread(const char* name, Work work) {
  struct Blocked {
    Blocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, &before);
    }
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  return std::thread([name, work] {
    pthread_setname_np(pthread_self(), name);
    work();
  });
}

}  // namespace weir::host
