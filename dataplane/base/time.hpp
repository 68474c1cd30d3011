// Protocol logic is handed the time, and never reads a clock.
#pragma once

#include <chrono>

namespace weir {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<Clock, Duration>;

inline constexpr Time kNever = Time::max();

}  // namespace weir
