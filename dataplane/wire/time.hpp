// Protocol logic is handed the time, and never reads a clock.
#pragma once

#include <chrono>

namespace weir {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Time kNever = Time::max();

}  // namespace weir
