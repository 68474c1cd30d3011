#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/config/text_file.hpp"
#include "ctrl/http/listener.hpp"
#include "ctrl/shell/shell.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/launch/interrupts.hpp"

namespace weir::tools {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxTokenBytes = 4096;

struct CliOptions {
  std::string target;
  std::string token_file;
  std::vector<std::string> commands;
  std::string script;
  bool json = false;
};

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string only_running_switch() {
  const fs::path folder = fs::path(config::default_management_socket("any")).parent_path();
  std::vector<fs::path> sockets;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == ".sock" && !api::try_connect(entry.path())) {
      sockets.push_back(entry.path());
    }
  }
  if (sockets.size() == 1) return sockets[0];
  if (sockets.empty()) {
    throw std::runtime_error("no switch has a socket in " + folder.string() +
                             "; start one, or name it with --switch" +
                             (geteuid() == 0 ? "" : "; a switch that root started needs sudo"));
  }
  std::ranges::sort(sockets);
  std::string names;
  for (const fs::path& socket : sockets) names.append(" ").append(socket.stem());
  throw UsageError("several switches are running; choose one with --switch:" + names);
}

std::string find_switch(std::string target) {
  if (target.empty()) target = from_environment("WEIR_MANAGEMENT");
  if (target.empty()) return only_running_switch();
  if (target.find('/') != std::string::npos) return target;
  std::string named = config::default_management_socket(target);
  if (!fs::is_socket(target))
    return target.find(':') != std::string::npos ? "http://" + target : named;
  std::error_code ignored;
  if (!fs::is_socket(named, ignored)) return target;
  throw UsageError(fmt::format("'{}' is ambiguous: give ./{} or {}", target, target, named));
}

std::string find_token(const std::string& file) {
  if (file.empty()) return from_environment("WEIR_MANAGEMENT_TOKEN");
  std::string token = config::read_text(file, kMaxTokenBytes);
  token.erase(token.find_last_not_of(" \t\n") + 1);
  return token.erase(0, token.find_first_not_of(" \t\n"));
}

api::Client connect(const CliOptions& options) {
  try {
    return api::Client(find_switch(options.target), find_token(options.token_file));
  } catch (const std::invalid_argument& error) {
    throw UsageError(error.what());
  }
}

shell::Outcome run_cli(const CliOptions& options) {
  const api::Client client = connect(options);
  shell::Shell shell(client, options.json);
  if (!options.script.empty() || !options.commands.empty()) {
    const auto outcome =
        options.script.empty() ? shell::Outcome::kDone : shell.run_file(options.script);
    return outcome == shell::Outcome::kDone ? shell.run_lines(options.commands) : outcome;
  }
  client.call({"GET", "/v1/switch"});
  if (isatty(STDIN_FILENO) == 0) return shell.run_input();
  // A signal must not leave the terminal raw.
  const launch::Interrupts interrupts;
  return shell.run_input({interrupts.descriptor()});
}

}  // namespace

Command cli_command() {
  const auto options = std::make_shared<CliOptions>();
  return {
      .name = "cli",
      .summary = "Open the shell of a running switch",
      .options =
          {
              {"-s,--switch", "NAME|PATH|URL",
               "Which switch; else WEIR_MANAGEMENT, or the only one running", &options->target},
              {"-c,--command", "COMMAND", "Run this and exit; may be repeated", &options->commands},
              {"-f,--file", "FILE", "Run this script, then any -c, and exit", &options->script},
              {"--token-file", "FILE", "Holds the token for a URL; else WEIR_MANAGEMENT_TOKEN",
               &options->token_file},
              {"--json", "", "Print each answer as one line of JSON", &options->json},
          },
      .run = [options](const auto&) { return static_cast<int>(run_cli(*options)); },
  };
}

}  // namespace weir::tools
