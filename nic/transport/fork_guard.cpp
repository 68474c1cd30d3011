#include "nic/transport/fork_guard.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <set>

namespace weir::host {
namespace {

struct Guarded {
  std::mutex mutex;
  std::set<int> descriptors;
};

// Never destroyed, since communicators may outlive static destructors.
Guarded& guarded() {
  static auto* const all = new Guarded;
  return *all;
}

void replace_in_child() {
  const Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int descriptor : guarded().descriptors) dup3(null.get(), descriptor, O_CLOEXEC);
  guarded().descriptors.clear();  // The child may close them, and use their numbers again.
  guarded().mutex.unlock();
}

}  // namespace

ForkGuard::ForkGuard(int descriptor) : descriptor_(descriptor) {
  Guarded& all = guarded();
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { guarded().mutex.lock(); }, [] { guarded().mutex.unlock(); }, replace_in_child);
  const std::lock_guard lock(all.mutex);
  all.descriptors.insert(descriptor);
}

ForkGuard::~ForkGuard() {
  const std::lock_guard lock(guarded().mutex);
  guarded().descriptors.erase(descriptor_);
}

}  // namespace weir::host
