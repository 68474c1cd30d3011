#include "ctrl/config/json_screen.hpp"

#include <stdexcept>

#include "dataplane/base/text.hpp"

namespace weir::config {

std::string_view screen_json(std::string_view text, size_t max_values) {
  size_t depth = 0;
  size_t values = 0;
  bool in_string = false;
  bool expects_value = true;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      if (c == '\\') ++at;
      in_string = c != '"';
    } else if (c == ']' || c == '}') {
      if (depth != 0) --depth;
    } else if (static_cast<unsigned char>(c) > ' ') {
      const bool opens = c == '[' || c == '{';
      if (opens && ++depth > kMaxJsonDepth) {
        throw std::invalid_argument(
            fmt::format("the JSON is nested deeper than the limit of {} levels", kMaxJsonDepth));
      }
      if (expects_value && ++values > max_values) {
        throw std::invalid_argument(
            fmt::format("the JSON has more than the limit of {} keys and values", max_values));
      }
      expects_value = opens || c == ',' || c == ':';
      in_string = c == '"';
    }
  }
  return text;
}

}  // namespace weir::config
