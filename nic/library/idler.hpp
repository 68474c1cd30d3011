// How a thread that polls a transport gives up the processor.
#pragma once

#include <atomic>
#include <cstddef>

#include "nic/transport/transport.hpp"

namespace weir::host {

// Only the polling thread may call it, except for notify().
class Idler {
 public:
  explicit Idler(Transport& transport) : transport_(transport) {}

  void on_call(Time now) {
    busy_at_ = now;
    packets_since_call_ = 0;
  }
  void on_packets(size_t packets, Time now) {
    packets_since_call_ += packets;
    if (packets != 0) busy_at_ = now;
  }

  // After a poll that found nothing, yields for a moment while polling still pays. False once the
  // thread should sleep.
  bool yield(Time now);
  // Sleeps until a packet comes, the deadline, or a notification that has not been taken.
  void sleep(Time deadline, Time now);

  // Costs a system call only if the thread sleeps.
  void notify();
  bool take_notification() {
    return is_notified_.load(std::memory_order_relaxed) && is_notified_.exchange(false);
  }

 private:
  Transport& transport_;
  Time busy_at_;
  Time contended_until_;
  size_t packets_since_call_ = 0;
  std::atomic<bool> is_notified_{false};
  std::atomic<bool> is_asleep_{false};
};

}  // namespace weir::host
