// One direction of a link with `delay` and `jitter`: frames and the time in, frames out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <random>
#include <span>
#include <vector>

#include "dataplane/base/time.hpp"

namespace weir::lab {

// Frames leave in the order in which they came, as on a cable, so one may wait for the one ahead.
class DelayLine {
 public:
  static constexpr size_t kMaxBytes = 64 << 20;

  DelayLine(Duration delay, Duration jitter, uint32_t seed)
      : delays_((delay - jitter).count(), (delay + jitter).count()), random_(seed) {}

  bool is_full() const { return bytes_ >= kMaxBytes; }
  Time deadline() const { return frames_.empty() ? kNever : frames_.front().due; }

  void push(std::span<const std::byte> frame, Time now) {
    frames_.push_back({now + Duration(delays_(random_)), {frame.begin(), frame.end()}});
    bytes_ += frame.size();
  }

  template <typename Deliver>
  void pop_due(Time now, Deliver deliver) {
    for (; deadline() <= now; frames_.pop_front()) {
      deliver(std::span<const std::byte>(frames_.front().bytes));
      bytes_ -= frames_.front().bytes.size();
    }
  }

 private:
  struct Frame {
    Time due;
    std::vector<std::byte> bytes;
  };

  std::uniform_int_distribution<Duration::rep> delays_;
  std::minstd_rand random_;
  std::deque<Frame> frames_;
  size_t bytes_ = 0;
};

}  // namespace weir::lab
