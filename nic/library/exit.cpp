#include "nic/library/exit.hpp"

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <set>

#include "nic/library/communicator.hpp"

namespace weir::host {
namespace {

// One process's open communicators. A forked child starts its own, since its parent may have held
// the mutex. None is destroyed, because the exit handler runs after static destructors.
struct OpenCommunicators {
  const pid_t process = getpid();
  std::mutex mutex;
  std::set<Communicator*> all;
};

std::atomic<OpenCommunicators*> open_communicators{nullptr};

OpenCommunicators& of_this_process() {
  OpenCommunicators* known = open_communicators;
  if (known != nullptr && known->process == getpid()) return *known;
  auto made = std::make_unique<OpenCommunicators>();
  return open_communicators.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

// Unlike an atexit handler, this runs after all of the program's own, which may still make calls.
[[gnu::destructor]] void leave_all() {
  OpenCommunicators* const open = open_communicators;
  if (open == nullptr || open->process != getpid()) return;
  const std::lock_guard lock(open->mutex);
  for (Communicator* communicator : open->all) communicator->leave_if_idle();
}

}  // namespace

void leave_at_exit(Communicator* communicator) {
  OpenCommunicators& open = of_this_process();
  const std::lock_guard lock(open.mutex);
  open.all.insert(communicator);
}

void cancel_leave_at_exit(Communicator* communicator) {
  OpenCommunicators& open = of_this_process();
  const std::lock_guard lock(open.mutex);
  open.all.erase(communicator);
}

}  // namespace weir::host
