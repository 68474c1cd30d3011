// How a host's ranks wait for each other.
#pragma once

#include <atomic>
#include <cstdint>

#include "dataplane/base/time.hpp"

namespace weir::host::shm {

// A futex in shared memory. Ringing it costs a system call only if somebody sleeps. To sleep, a
// thread arms it, looks for work once more, and then sleeps on what arm() returned.
class Bell {
 public:
  explicit Bell(std::atomic<uint32_t>& word) : word_(word) {}

  void ring() const {
    // This pairs with the fence in arm(): either the sleeper sees the work, or we see it armed.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const uint32_t value = word_.load(std::memory_order_relaxed);
    if ((value & kArmed) != 0) wake(value);
  }
  uint32_t arm() const;
  void sleep(uint32_t armed, Duration longest) const;

 private:
  static constexpr uint32_t kArmed = 1;  // The other bits count the rings that found it armed.

  void wake(uint32_t value) const;

  std::atomic<uint32_t>& word_;
};

// Decides how long a thread that has no work goes on looking for some.
class Patience {
 public:
  explicit Patience(uint16_t members);

  void on_work() { idle_since_ = kNever; }
  // These wait for a moment, or return false. The first keeps the processor, and the second gives
  // it to any other thread. After both, the thread should sleep.
  bool spin(Time now);
  bool yield(Time now);

 private:
  const Duration spin_;
  Time idle_since_ = kNever;
  Time contended_until_;
};

}  // namespace weir::host::shm
