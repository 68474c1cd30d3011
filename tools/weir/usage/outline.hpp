// What the parser, help, manual page and completion all read from a command's definition.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/weir/command.hpp"

namespace weir::tools {

// The commands from the program down to one subcommand.
using CommandPath = std::vector<const Command*>;

// As in "weir lab up".
std::string full_name(const CommandPath& path);
// As in "weir run -n N [OPTIONS] -- CMD".
std::string synopsis(const CommandPath& path);
// What the words after "--" are called, less any remark that follows a comma.
std::string trailing_name(const Command& command);

std::vector<std::string_view> split(std::string_view text, char separator);
bool is_positional(const Option& option);
bool is_flag(const Option& option);
// As in "-c, --config FILE".
std::string label(const Option& option);
// The option's help and default. Call it before parsing, which overwrites the default.
std::string explanation(const Option& option);
// The candidates for completion and for spelling suggestions.
std::vector<std::string_view> option_names(const Command& command);
std::vector<std::string_view> subcommand_names(const Command& command);

// The state after reading a command line, which may be incomplete or wrong.
struct Position {
  CommandPath path;
  // The last option, if it still waits for its value; else the next positional argument, or null.
  const Option* next_value = nullptr;
  std::optional<std::string> first_unknown;
};

// `words` are those between the program's name and any "--".
Position follow(const Command& program, std::span<const std::string> words);

}  // namespace weir::tools
