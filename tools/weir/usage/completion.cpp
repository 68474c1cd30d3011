#include <algorithm>

#include "tools/weir/usage/describe.hpp"

namespace weir::tools {
namespace {

bool names_a_file(const Option& option) {
  return std::ranges::any_of(split("FILE FABRIC PATH SOCKET", ' '),
                             [&](std::string_view kind) { return option.value == kind; });
}

}  // namespace

std::string completions(const Command& program, std::span<const std::string> words,
                        const std::string& partial) {
  const Position position = follow(program, words);
  const Command& command = *position.path.back();
  const Option* const value = position.next_value;

  std::vector<std::string_view> candidates;
  if (value != nullptr && !(is_positional(*value) && partial.starts_with('-'))) {
    if (names_a_file(*value)) return ":files\n";
    // A value that help calls "udp|dpdk" is one of those.
    if (value->value.find('|') != std::string::npos) candidates = split(value->value, '|');
  } else if (command.subcommands.empty() || partial.starts_with('-')) {
    candidates = option_names(command);
    if (position.path.size() == 1) candidates.emplace_back("--version");
  } else {
    candidates = subcommand_names(command);
  }

  std::string lines;
  for (const std::string_view candidate : candidates) {
    if (candidate.starts_with(partial)) lines.append(candidate).append("\n");
  }
  return lines;
}

}  // namespace weir::tools
