// One object of a type for each process.
#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace weir::host {

// A forked child gets its own, since its parent may have held a mutex in it. None is destroyed,
// because threads and exit handlers may outlive static destructors.
template <typename T>
class PerProcess {
 public:
  static T& get() {
    Entry* known = entry_;
    if (known != nullptr && known->process == getpid()) return known->value;
    auto made = std::make_unique<Entry>();
    return (entry_.compare_exchange_strong(known, made.get()) ? made.release() : known)->value;
  }

  // Null if this process has not called get().
  static T* find() {
    Entry* const known = entry_;
    return known != nullptr && known->process == getpid() ? &known->value : nullptr;
  }

 private:
  struct Entry {
    const pid_t process = getpid();
    T value;
  };

  static inline std::atomic<Entry*> entry_{nullptr};
};

// The process's one T, which lasts for as long as anything points to it.
template <typename T>
std::shared_ptr<T> share_in_process() {
  struct Shared {
    std::mutex mutex;
    std::weak_ptr<T> object;
  };
  Shared& shared = PerProcess<Shared>::get();
  const std::lock_guard lock(shared.mutex);
  std::shared_ptr<T> object = shared.object.lock();
  if (!object) shared.object = object = std::make_shared<T>();
  return object;
}

}  // namespace weir::host
