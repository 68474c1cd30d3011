// When an idle channel tells its lane that it holds all results.
#pragma once

#include <algorithm>

#include "dataplane/base/time.hpp"

namespace weir::host {

// A lane keeps results until every rank has said so, which a busy one does with its next chunks.
class IdleProbes {
 public:
  void cancel() { due_ = kNever; }

  // For a channel that is idle, and whose results are not all released. Returns when to call again.
  // It is urgent if they take memory that other jobs need.
  template <typename Send>
  Time transmit(Time now, Duration round_trip, bool is_urgent, Send send) {
    if (due_ == kNever) {
      if (is_urgent) send();
      interval_ = std::clamp(4 * round_trip, kFirstInterval, kLongestInterval);
    } else if (now >= due_) {
      send();
      interval_ = std::min(2 * interval_, kLongestInterval);
    } else {
      return due_;
    }
    return due_ = now + interval_;
  }

 private:
  static constexpr Duration kFirstInterval = std::chrono::milliseconds(50);
  static constexpr Duration kLongestInterval = std::chrono::seconds(1);

  Time due_ = kNever;
  Duration interval_{};
};

}  // namespace weir::host
