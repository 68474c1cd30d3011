// One object of a type for each process.
#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>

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

}  // namespace weir::host
