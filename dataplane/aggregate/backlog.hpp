// When a core signals congestion because it is too slow for one of its receive queues.
#pragma once

#include <algorithm>
#include <cstdint>

namespace weir::aggregate {

// Bursts are marked while more than a quarter of the queue is in use. The other three quarters hold
// what arrives until the senders have reacted.
//
// A core that was asleep or descheduled also finds a long queue, without being too slow. So the
// core may first take twice the excess that it found. A queue that grows gradually has little
// excess when it is first seen, and is marked almost at once.
//
// Any unit will do, such as packets or bytes.
class Backlog {
 public:
  explicit Backlog(uint64_t capacity) : threshold_(capacity / 4) {}

  // Call it for each burst, with what the core took and what it left in the queue. After a burst
  // that was not full, `waiting` is 0, so there is no need to ask the queue.
  bool marks(uint64_t taken, uint64_t waiting) {
    if (waiting <= threshold_) {
      is_long_ = false;
      return false;
    }
    grace_ = is_long_ ? grace_ - std::min(grace_, taken) : 2 * (waiting - threshold_);
    is_long_ = true;
    return grace_ == 0;
  }

 private:
  uint64_t threshold_;
  uint64_t grace_ = 0;
  bool is_long_ = false;
};

}  // namespace weir::aggregate
