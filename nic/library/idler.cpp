#include "nic/library/idler.hpp"

#include <sched.h>

#include <algorithm>
#include <thread>

namespace weir::host {
namespace {

constexpr Duration kLongestSleep = std::chrono::seconds(1);
constexpr Duration kLongestNap = std::chrono::milliseconds(1);
// A yield that takes this long has lost a whole time slice to a thread that computes. A sleeper
// would have been woken at once, so for a while the thread sleeps.
constexpr Duration kTimeSlice = std::chrono::milliseconds(2);
// In a long call a wake-up costs little, while a thread that yields still takes its fair share of
// the processor from one that has work, such as the switch's.
constexpr Duration kLongCallSlice = std::chrono::microseconds(50);
constexpr size_t kPacketsOfALongCall = 128;
constexpr int kSleepsPerSlice = 32;
constexpr Duration kLongestContention = std::chrono::milliseconds(50);

}  // namespace

bool Idler::nap(Duration slack) {
  slack = std::min(slack, kLongestNap);
  if (slack <= transport_.spin() || has_napped_ || !transport_.wakes()) return false;
  std::this_thread::sleep_for(slack);
  return has_napped_ = true;
}

bool Idler::yield(Time now, bool is_in_call) {
  const bool pays = now - busy_at_ < transport_.spin() || (is_in_call && !transport_.wakes());
  if (!pays || now < contended_until_) return false;
  sched_yield();
  const Time back = Clock::now();
  const Duration away = back - now;
  if (away > (packets_since_call_ < kPacketsOfALongCall ? kTimeSlice : kLongCallSlice)) {
    contended_until_ = back + std::min(kSleepsPerSlice * away, kLongestContention);
  }
  return true;
}

// Either the sleeper sees the notification, or the notifier sees the sleeper.
void Idler::sleep(Time deadline, Time now) {
  if (deadline <= now) return;
  is_asleep_ = true;
  if (!is_notified_) transport_.sleep(std::min(deadline - now, kLongestSleep));
  is_asleep_.store(false, std::memory_order_relaxed);
}

void Idler::notify() {
  if (!is_notified_.exchange(true) && is_asleep_) transport_.wake();
}

}  // namespace weir::host
