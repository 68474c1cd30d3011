// Message building for code that libweir shares, which carries no formatting library.
#pragma once

#include <chrono>
#include <locale>
#include <sstream>
#include <string>

namespace weir {

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

// "2.5 s", to a tenth of a second where it is that long.
inline std::string in_seconds(std::chrono::nanoseconds span) {
  const auto ms = std::chrono::duration_cast<std::chrono::milliseconds>(span).count();
  return concat(static_cast<double>(ms < 100 ? ms : ms - ms % 100) / 1000, " s");
}

}  // namespace weir
