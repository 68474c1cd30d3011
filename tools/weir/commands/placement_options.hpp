// What weir agent, submit and place share.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/units.hpp"
#include "tools/weir/commands/parse_option.hpp"

namespace weir::tools {

// The share of its rate that a job needs to start. With less, slow jobs hold their GPUs too long.
inline constexpr const char* kDefaultMinShare = "75%";
inline constexpr const char* kDefaultJobMemory = "16MiB";

template <typename Choice>
Choice parse_choice(const std::string& name, std::string_view text,
                    std::span<const std::string_view> choices) {
  for (size_t index = 0; index < choices.size(); ++index) {
    if (choices[index] == config::lower(text)) return static_cast<Choice>(index);
  }
  throw UsageError(name + ": unknown value " + config::quote(text) +
                   config::suggest(text, {choices.begin(), choices.end()}));
}

}  // namespace weir::tools
