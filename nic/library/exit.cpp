#include "nic/library/exit.hpp"

#include <mutex>
#include <set>

#include "nic/library/communicator.hpp"
#include "nic/library/per_process.hpp"

namespace weir::host {
namespace {

struct OpenCommunicators {
  std::mutex mutex;
  std::set<Communicator*> all;
};

// Unlike an atexit handler, this runs after all of the program's own, which may still make calls.
[[gnu::destructor]] void leave_all() {
  OpenCommunicators* const open = PerProcess<OpenCommunicators>::find();
  if (open == nullptr) return;
  const std::lock_guard lock(open->mutex);
  // All begin to leave first, so that their waits for other ranks overlap.
  for (const bool waits : {false, true}) {
    for (Communicator* communicator : open->all) communicator->leave_if_idle(waits);
  }
}

}  // namespace

void leave_at_exit(Communicator* communicator) {
  OpenCommunicators& open = PerProcess<OpenCommunicators>::get();
  const std::lock_guard lock(open.mutex);
  open.all.insert(communicator);
}

void cancel_leave_at_exit(Communicator* communicator) {
  OpenCommunicators* const open = PerProcess<OpenCommunicators>::find();
  if (open == nullptr) return;
  const std::lock_guard lock(open->mutex);
  open->all.erase(communicator);
}

}  // namespace weir::host
