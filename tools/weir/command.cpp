#include "tools/weir/command.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <iostream>
#include <optional>
#include <type_traits>

#include "ctrl/config/spelling.hpp"
#include "tools/weir/usage/describe.hpp"

namespace weir::tools {
namespace {

using Words = std::vector<std::string>;

// Replaces CLI11's own conversion, which reads "010" as 8 and accepts "nan".
template <class Number>
Number to_number(const Option& option, const std::string& text) {
  Number number{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error == std::errc() && stop == end && std::isfinite(number)) return number;
  const std::string name(split(option.names, ',').back());
  throw UsageError(name + (std::is_integral_v<Number> ? " takes a whole" : " takes a") +
                   " number, not " + config::quote(text));
}

CLI::Option* add_option(CLI::App& app, const Option& option) {
  return std::visit(
      [&]<class Target>(Target* target) {
        if constexpr (std::is_same_v<Target, bool>) {
          return app.add_flag(option.names, *target);
        } else if constexpr (std::is_arithmetic_v<Target>) {
          return app.add_option_function<std::string>(option.names,
                                                      [&option, target](const std::string& text) {
                                                        *target = to_number<Target>(option, text);
                                                      });
        } else {
          // A list option takes one value per use, so that it does not swallow positional
          // arguments.
          CLI::Option* const added = app.add_option(option.names, *target);
          return is_positional(option) ? added : added->allow_extra_args(false);
        }
      },
      option.target);
}

void define(CLI::App& app, std::span<const Command* const> path) {
  for (const Option& option : path.front()->options)
    add_option(app, option)->required(option.required);
  if (path.size() > 1) define(*app.add_subcommand(path[1]->name), path.subspan(1));
}

std::string explain_unknown(const Command& command, const std::string& word) {
  if (word.starts_with('-')) {
    const std::string name = word.substr(0, word.find('='));
    return "unknown option " + config::quote(name) + config::suggest(name, option_names(command));
  }
  if (!command.subcommands.empty()) {
    return "unknown command " + config::quote(word) +
           config::suggest(word, subcommand_names(command));
  }
  const std::string problem = "unexpected " + config::quote(word);
  return command.trailing.empty() ? problem : problem + "; put -- before " + trailing_name(command);
}

void parse(const Position& position, const Words& words) {
  const Command& command = *position.path.back();
  if (position.first_unknown) throw UsageError(explain_unknown(command, *position.first_unknown));
  if (position.next_value != nullptr && !is_positional(*position.next_value)) {
    throw UsageError(words.back() + " needs a value: " + position.next_value->value);
  }
  CLI::App app;
  app.set_help_flag();
  define(app, position.path);
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  const CLI::App* own = &app;
  while (!own->get_subcommands().empty()) own = own->get_subcommands().front();
  for (const auto& [options, need_other, other] : command.dependences) {
    for (const std::string& option : options) {
      if (own->count(option) == 0 || (own->count(other) != 0) == need_other) continue;
      std::cerr << full_name(position.path) + ": " + option + " has no effect " +
                       (need_other ? "without " : "with ") + other + "\n";
    }
  }
}

// Returns the version, manual page, completions or help, if the words ask for one of them. The
// build asks for the manual page, and the shell scripts for completions.
std::optional<std::string> description(const CommandPath& path, const Words& words) {
  const Command& program = *path.front();
  if (words == Words{"--version"}) return program.name + " " WEIR_VERSION "\n";
  if (words == Words{"--manual"}) return manual_page(program);
  constexpr std::string_view kComplete = "--complete=";
  if (!words.empty() && words[0].starts_with(kComplete)) {
    return completions(program, std::span(words).subspan(1), words[0].substr(kComplete.size()));
  }
  if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0) return help(path);
  return std::nullopt;
}

}  // namespace

int dispatch(const Command& program, int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv + 1, end, std::string_view("--"));
  Words words(argv + 1, dashes);
  Words trailing(dashes == end ? end : dashes + 1, end);
  const Position position = follow(program, words);
  const Command& command = *position.path.back();
  if (const auto text = description(position.path, words)) {
    std::cout << *text;
    return 0;
  }

  // Each message is one write, so that the lines of several ranks do not mix.
  const std::string name = full_name(position.path);
  try {
    if (command.rearrange != nullptr) {
      Words own(words.begin() + std::ssize(position.path) - 1, words.end());
      words.resize(position.path.size() - 1);
      command.rearrange(command, own, trailing);
      words.insert(words.end(), own.begin(), own.end());
      if (const auto text = description(position.path, words)) {
        std::cout << *text;
        return 0;
      }
    }
    parse(follow(program, words), words);
    if (!command.run) {
      std::cerr << help(position.path);
      return kExitUsage;
    }
    if (command.trailing.empty() && !trailing.empty()) throw UsageError("takes nothing after --");
    return command.run(trailing);
  } catch (const UsageError& error) {
    std::cerr << name + ": " + error.what() + "\nUsage: " + synopsis(position.path) + "\n";
    return kExitUsage;
  } catch (const std::exception& error) {
    std::cerr << name + ": " + error.what() + "\n";
    return kExitFailure;
  }
}

}  // namespace weir::tools
