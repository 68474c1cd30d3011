// Refuses JSON that is past a limit before a parser spends memory on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weir::config {

inline constexpr size_t kMaxJsonDepth = 32;

// Returns the text, or throws std::invalid_argument. Keys count as values. Mistakes of syntax are
// left to the parser.
std::string_view screen_json(std::string_view text, size_t max_values = SIZE_MAX);

}  // namespace weir::config
