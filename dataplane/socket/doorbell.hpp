// An eventfd with which one thread or process wakes another.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <vector>

#include "dataplane/base/system_call.hpp"
#include "dataplane/base/time.hpp"

namespace weir {

class Doorbell {
 public:
  int descriptor() const { return event_.get(); }
  void ring() const { eventfd_write(event_.get(), 1); }
  void silence() const {
    eventfd_t rings = 0;
    eventfd_read(event_.get(), &rings);
  }

  // Sleeps until the doorbell rings, one of `others` is ready, or `span` passes. A ring since the
  // last sleep counts. Appends the doorbell to `others`.
  void sleep(std::vector<pollfd>& others, Duration span) const {
    others.push_back({event_.get(), POLLIN, 0});
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(span);
    const timespec limit{seconds.count(), (span - seconds).count()};
    ppoll(others.data(), others.size(), &limit, nullptr);
    if (others.back().revents != 0) silence();
  }

 private:
  Descriptor event_ = must_open(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd");
};

// A doorbell that costs a system call only if its owner sleeps. The owner arms it, looks for work
// once more, and then waits on the descriptor. It is aligned for the longest cache line.
class alignas(128) GatedDoorbell {
 public:
  void ring() {
    // This pairs with the fence in arm(): either the sleeper sees the work, or we see it armed.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (is_armed_.load(std::memory_order_relaxed) && is_armed_.exchange(false)) doorbell_.ring();
  }
  int arm() {
    is_armed_.store(true, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return doorbell_.descriptor();
  }
  void disarm(bool was_readable) {
    is_armed_.store(false, std::memory_order_relaxed);
    if (was_readable) doorbell_.silence();
  }

 private:
  Doorbell doorbell_;
  std::atomic<bool> is_armed_{false};
};

}  // namespace weir
