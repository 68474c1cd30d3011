#include <algorithm>
#include <utility>

#include "tools/weir/usage/describe.hpp"

namespace weir::tools {
namespace {

constexpr size_t kLineWidth = 100;

using Rows = std::vector<std::pair<std::string, std::string>>;

std::string table(const std::string& title, const Rows& rows) {
  if (rows.empty()) return "";
  size_t indent = 0;
  for (const auto& [term, meaning] : rows) indent = std::max(indent, term.size() + 3);
  std::string text = "\n" + title + ":\n";
  for (const auto& [term, meaning] : rows) {
    std::string line = "  " + term;
    line.resize(indent, ' ');
    for (const std::string_view word : split(meaning, ' ')) {
      if (line.size() > indent && line.size() + word.size() >= kLineWidth) {
        text += std::exchange(line, std::string(indent, ' ')) + "\n";
      }
      line.append(" ").append(word);
    }
    text += line + "\n";
  }
  return text;
}

}  // namespace

std::string help(const CommandPath& path) {
  const Command& command = *path.back();
  Rows commands;
  Rows arguments;
  Rows options;
  for (const Command& nested : command.subcommands) {
    commands.emplace_back(nested.name, nested.summary);
  }
  for (const Option& option : command.options) {
    (is_positional(option) ? arguments : options).emplace_back(label(option), explanation(option));
  }
  options.emplace_back(
      "-h, --help", commands.empty() ? "Show this help" : "Show this help, or that of a COMMAND");
  if (path.size() == 1) options.emplace_back("--version", "Show the version");
  const bool has_remark = command.trailing != trailing_name(command);
  const std::string remark = has_remark ? "After --: " + command.trailing + "\n" : "";
  return command.summary + "\n\nUsage: " + synopsis(path) + "\n" + remark +
         table("Commands", commands) + table("Arguments", arguments) + table("Options", options);
}

}  // namespace weir::tools
