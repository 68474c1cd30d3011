// How long a receiver waits for a packet that another has overtaken, as in TCP's RACK (RFC 8985).
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "dataplane/base/time.hpp"

namespace weir::wire {

// `Progress` is how far the packets that have come reach. The receiver looks for losses only within
// the settled progress, which is one to two windows old. The window is 0 until the path has
// reordered, so on any other path a loss shows at once.
template <typename Progress>
class ReorderWindow {
 public:
  explicit ReorderWindow(Progress start) : settled_(start), held_(start) {}

  Duration span() const { return span_; }
  const Progress& settled() const { return settled_; }
  // Before this time, settle() does nothing.
  Time settles_at() const { return held_at_ + span_; }

  void settle(const Progress& latest, Time now) {
    if (span_ == Duration()) return settle_at_once(latest, now);
    if (now < settles_at()) return;
    settled_ = std::exchange(held_, latest);
    settled_at_ = std::exchange(held_at_, now);
  }
  void settle_at_once(const Progress& latest, Time now) {
    settled_ = held_ = latest;
    settled_at_ = held_at_ = now;
  }

  // A first transmission has come after a later one.
  void on_reordered(bool was_taken_for_lost, Time now, Duration widest = kWidest) {
    has_reordered_ = true;
    if (!was_taken_for_lost) return;
    span_ = std::min(std::max({span_, (now - settled_at_) * 3 / 2, kNarrowest}), widest);
    repairs_ = 0;
  }

  // A retransmission has filled a gap. The window only delayed that, so it narrows in time.
  void on_repaired() {
    if (++repairs_ < kRepairsToNarrow) return;
    repairs_ = 0;
    span_ = std::exchange(has_reordered_, false) ? span_ * 7 / 8 : Duration();
  }

 private:
  static constexpr Duration kNarrowest = std::chrono::microseconds(2);
  static constexpr Duration kWidest = std::chrono::milliseconds(100);
  static constexpr uint8_t kRepairsToNarrow = 16;

  Duration span_{};
  Time settled_at_;  // When `settled_` was the latest progress.
  Time held_at_;
  Progress settled_;
  Progress held_;  // It settles next.
  uint8_t repairs_ = 0;
  bool has_reordered_ = false;  // Since the window last narrowed.
};

}  // namespace weir::wire
