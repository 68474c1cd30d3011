#include <algorithm>

#include "tools/weir/usage/describe.hpp"

namespace weir::tools {
namespace {

bool names_a_file(const Option& option) {
  return std::ranges::any_of(split("FILE FABRIC PATH SOCKET", ' '),
                             [&](std::string_view kind) { return option.value == kind; });
}

// The words of a help text that is nothing but a list, such as "sum, min or max".
std::vector<std::string_view> choices_in(std::string_view help) {
  std::vector<std::string_view> words = split(help, ' ');
  if (words.size() < 3 || words.end()[-2] != "or") return {};
  words.erase(words.end() - 2);
  for (std::string_view& word : std::span(words).first(words.size() - 2)) {
    if (!word.ends_with(',')) return {};
    word.remove_suffix(1);
  }
  return words;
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
    candidates = choices_in(value->help);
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
