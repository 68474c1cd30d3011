#include "nic/host/bell.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <thread>

namespace weir::host::shm {
namespace {

constexpr Duration kSpin = std::chrono::microseconds(2);
constexpr Duration kYielding = std::chrono::microseconds(200);
// A yield that takes this long has lost a whole time slice to a thread that computes. A sleeper
// would have been woken at once, so for a while the thread sleeps.
constexpr Duration kLostSlice = std::chrono::milliseconds(2);
constexpr Duration kContention = std::chrono::milliseconds(50);

}  // namespace

uint32_t Bell::arm() const {
  const uint32_t armed = word_.fetch_or(kArmed, std::memory_order_relaxed) | kArmed;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return armed;
}

void Bell::sleep(uint32_t armed, Duration longest) const {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(longest);
  const timespec limit{seconds.count(), (longest - seconds).count()};
  syscall(SYS_futex, &word_, FUTEX_WAIT, armed, &limit);
}

void Bell::wake(uint32_t value) const {
  // If this fails, another ring has come first.
  if (word_.compare_exchange_strong(value, value + 1, std::memory_order_relaxed)) {
    syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX);
  }
}

// With more members than processors, the one that is awaited may need this one.
Patience::Patience(uint16_t members)
    : spin_(members <= std::thread::hardware_concurrency() ? kSpin : Duration()) {}

bool Patience::spin(Time now) {
  idle_since_ = std::min(idle_since_, now);
  return now - idle_since_ < spin_;
}

bool Patience::yield(Time now) {
  if (now - idle_since_ >= kYielding || now < contended_until_) return false;
  sched_yield();
  if (const Time back = Clock::now(); back - now > kLostSlice)
    contended_until_ = back + kContention;
  return true;
}

}  // namespace weir::host::shm
