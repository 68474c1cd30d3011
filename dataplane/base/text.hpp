// Formatting of messages.
#pragma once

#include <fmt/core.h>

#include <chrono>
#include <string>

namespace weir {

// "2.5 s", to a tenth of a second where it is that long.
inline std::string in_seconds(std::chrono::nanoseconds span) {
  const auto ms = std::chrono::duration_cast<std::chrono::milliseconds>(span).count();
  return fmt::format("{:g} s", static_cast<double>(ms < 100 ? ms : ms - ms % 100) / 1000);
}

}  // namespace weir
