// Notices that the process has not run, as under a debugger or while its job was suspended.
#pragma once

#include <algorithm>
#include <utility>

#include "dataplane/base/time.hpp"

namespace weir {

// A peer's silence in that time says nothing, since nobody listened.
class PauseDetector {
 public:
  // While it runs, the owner calls paused_for() at least every `longest_gap`.
  explicit PauseDetector(Duration longest_gap) : longest_gap_(longest_gap) {}

  // How much of the time since the last call was a pause.
  Duration paused_for(Time now) {
    const Time last = std::exchange(last_, now);
    return last >= now - longest_gap_ ? Duration() : now - last - longest_gap_;
  }

 private:
  Duration longest_gap_;
  Time last_ = kNever;
};

// Moves the start of a wait, so that a pause does not count.
inline void skip_pause(Time& start, Duration pause, Time now) {
  if (start != kNever) start = std::min(start + pause, now);
}

}  // namespace weir
