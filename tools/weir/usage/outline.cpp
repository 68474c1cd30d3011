#include "tools/weir/usage/outline.hpp"

#include <algorithm>
#include <sstream>
#include <type_traits>

namespace weir::tools {
namespace {

bool is_list(const Option& option) {
  return std::holds_alternative<std::vector<std::string>*>(option.target);
}

const Option* find_option(const Command& command, std::string_view name) {
  for (const Option& option : command.options) {
    if (std::ranges::count(split(option.names, ','), name) > 0) return &option;
  }
  return nullptr;
}

const Option* find_positional(const Command& command, size_t index) {
  for (const Option& option : command.options) {
    if (is_positional(option) && (index-- == 0 || is_list(option))) return &option;
  }
  return nullptr;
}

}  // namespace

std::string full_name(const CommandPath& path) {
  std::string name;
  for (const Command* command : path) name += (name.empty() ? "" : " ") + command->name;
  return name;
}

std::string synopsis(const CommandPath& path) {
  const Command& command = *path.back();
  std::string required;
  std::string positional;
  bool has_optional = false;
  for (const Option& option : command.options) {
    if (is_positional(option)) {
      positional += option.required ? " " + label(option) : " [" + label(option) + "]";
    } else if (option.required) {
      required += " " + std::string(split(option.names, ',').front()) + " " + option.value;
    } else {
      has_optional = true;
    }
  }
  std::string line = full_name(path) + required + (has_optional ? " [OPTIONS]" : "") + positional;
  if (!command.subcommands.empty()) line += " COMMAND";
  if (!command.trailing.empty()) line += " -- " + trailing_name(command);
  return line;
}

std::string trailing_name(const Command& command) {
  return command.trailing.substr(0, command.trailing.find(','));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }

bool is_flag(const Option& option) { return std::holds_alternative<bool*>(option.target); }

std::string label(const Option& option) {
  if (is_positional(option)) {
    return (option.value.empty() ? option.names : option.value) + (is_list(option) ? "..." : "");
  }
  std::string text;
  for (const std::string_view name : split(option.names, ',')) {
    text.append(text.empty() ? "" : ", ").append(name);
  }
  return is_flag(option) ? text : text + " " + option.value;
}

std::string explanation(const Option& option) {
  std::ostringstream text;
  text << option.help;
  std::visit(
      [&]<class Target>(Target* target) {
        if constexpr (!std::is_same_v<Target, bool> &&
                      !std::is_same_v<Target, std::vector<std::string>>) {
          if (!option.required && *target != Target{}) text << " (default: " << *target << ")";
        }
      },
      option.target);
  return text.str();
}

std::vector<std::string_view> option_names(const Command& command) {
  std::vector<std::string_view> names;
  for (const Option& option : command.options) {
    if (is_positional(option)) continue;
    for (const std::string_view name : split(option.names, ',')) names.push_back(name);
  }
  names.emplace_back("--help");
  return names;
}

std::vector<std::string_view> subcommand_names(const Command& command) {
  std::vector<std::string_view> names;
  for (const Command& subcommand : command.subcommands) names.emplace_back(subcommand.name);
  return names;
}

Position follow(const Command& program, std::span<const std::string> words) {
  Position position{.path = {&program}};
  const Option* waiting = nullptr;
  size_t positionals = 0;
  for (const std::string& word : words) {
    const Command& command = *position.path.back();
    const auto nested = std::ranges::find(command.subcommands, word, &Command::name);
    bool is_known = true;
    if (waiting != nullptr) {
      waiting = nullptr;
    } else if (word.size() > 1 && word.starts_with('-')) {
      // A value may be attached, as in "--config=FILE" and "-n4".
      const std::string name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
      const Option* const option = find_option(command, name);
      is_known = option != nullptr;
      if (is_known && name == word && !is_flag(*option)) waiting = option;
    } else if (nested != command.subcommands.end()) {
      position.path.push_back(&*nested);
      positionals = 0;
    } else {
      is_known = find_positional(command, positionals++) != nullptr;
    }
    if (!is_known && !position.first_unknown) position.first_unknown = word;
  }
  position.next_value =
      waiting != nullptr ? waiting : find_positional(*position.path.back(), positionals);
  return position;
}

}  // namespace weir::tools
