// Starts the library's own threads.
#pragma once

#include <cxxabi.h>
#include <pthread.h>
#include <sched.h>

#include <system_error>
#include <thread>

#include "nic/transport/error.hpp"
#include "nic/transport/signals_blocked.hpp"

namespace weir::host {

// The processors of the thread that made it. The library's threads start later, perhaps from one
// that has been pinned since.
class Affinity {
 public:
  Affinity() { sched_getaffinity(0, sizeof cpus_, &cpus_); }

  void apply() const { sched_setaffinity(0, sizeof cpus_, &cpus_); }
  bool operator==(const Affinity& other) const { return CPU_EQUAL(&cpus_, &other.cpus_); }

 private:
  cpu_set_t cpus_{};
};

// In a library loaded with dlopen, a thread's first exception allocates the C++ runtime's state for
// it, and glibc aborts if that fails. So a thread does this while it may still have memory.
inline void prepare_for_exceptions() {
  [[maybe_unused]] const void* const volatile state = abi::__cxa_get_globals();
}

// The thread blocks all signals, so that the program's own threads get them.
template <typename Work>
std::thread start_thread(const char* name, Work work) {
  const SignalsBlocked blocked;
  try {
    return std::thread([name, work] {
      pthread_setname_np(pthread_self(), name);
      prepare_for_exceptions();
      work();
    });
  } catch (const std::system_error& error) {
    throw Error(WEIR_ERR_SYSTEM, "cannot start a thread: " + error.code().message());
  }
}

}  // namespace weir::host
