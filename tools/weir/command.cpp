#include "tools/weir/command.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>
#include <type_traits>

namespace weir::tools {
namespace {

void add_option(CLI::App& app, const Option& option) {
  std::visit(
      [&](auto* target) {
        using Target = std::remove_pointer_t<decltype(target)>;
        if constexpr (std::is_same_v<Target, bool>) {
          app.add_flag(option.names, *target, option.help);
        } else {
          CLI::Option* added = app.add_option(option.names, *target, option.help);
          added->type_name(option.value)->required(option.required);
          if (!option.required && *target != Target{}) added->capture_default_str();
        }
      },
      option.target);
}

void define(CLI::App& app, const Command& command, const Command*& chosen) {
  for (const Option& option : command.options) add_option(app, option);
  if (!command.trailing.empty()) app.footer("After --: " + command.trailing);
  if (command.subcommands.empty()) {
    app.callback([&] { chosen = &command; });
    return;
  }
  app.require_subcommand(0, 1);
  for (const Command& subcommand : command.subcommands) {
    define(*app.add_subcommand(subcommand.name, subcommand.summary), subcommand, chosen);
  }
}

}  // namespace

int dispatch(const Command& program, int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  const std::vector<std::string> trailing(dashes == end ? end : dashes + 1, end);

  CLI::App app(program.summary, program.name);
  app.set_version_flag("--version", program.name + " " WEIR_VERSION);
  const Command* chosen = nullptr;
  define(app, program, chosen);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  if (chosen == nullptr) {
    std::cerr << app.help();
    return kExitUsage;
  }

  try {
    if (chosen->trailing.empty() && !trailing.empty()) throw UsageError("takes nothing after --");
    return chosen->run(trailing);
  } catch (const std::exception& error) {
    // One write, so that the lines of several ranks do not mix.
    std::cerr << program.name + " " + chosen->name + ": " + error.what() + "\n";
    return dynamic_cast<const UsageError*>(&error) != nullptr ? kExitUsage : kExitFailure;
  }
}

}  // namespace weir::tools
