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
    if (packets == 0) return;
    busy_at_ = now;
    has_napped_ = false;
  }

  // Sleeps through the next few packets, if there is enough slack. As with a NIC's interrupt
  // moderation, one wake-up then serves them all.
  bool nap(Duration slack);
  // After a poll that found nothing, yields for a moment while polling still pays. False once the
  // thread should sleep.
  bool yield(Time now, bool is_in_call);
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
  bool has_napped_ = false;  // Since the last packet.
  std::atomic<bool> is_notified_{false};
  std::atomic<bool> is_asleep_{false};
};

}  // namespace weir::host
