#include "ctrl/shell/shell.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cstdlib>
#include <functional>
#include <iostream>
#include <sstream>

#include "ctrl/config/text_file.hpp"
#include "ctrl/shell/input.hpp"
#include "dataplane/base/text.hpp"

namespace weir::shell {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxScriptBytes = 1 << 20;
constexpr size_t kMaxSteps = 100'000;
constexpr size_t kMaxLoads = 256;
constexpr int kMaxDepth = 8;

// Expands "~/", since no shell has, and resolves a relative path against `folder`.
std::string resolve_path(const std::string& word, const fs::path& folder) {
  const char* home = std::getenv("HOME");
  if (word.starts_with("~/") && home != nullptr) return home + word.substr(1);
  return folder / word;
}

std::vector<std::string> files_like(const std::string& begun) {
  const std::string folder = begun.substr(0, begun.rfind('/') + 1);
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(resolve_path(folder, "."))) {
    std::error_code ignored;
    paths.push_back(folder + entry.path().filename().string() +
                    (entry.is_directory(ignored) ? "/" : ""));
  }
  return paths;
}

// The editor takes only ASCII, and completion adds no quotes.
bool cannot_complete(const std::string& word) {
  return as_text(word, Charset::kAscii) != word || word.find_first_of(" \"'#") != std::string::npos;
}

}  // namespace

template <typename Plan>
Outcome Shell::run(Plan plan) {
  std::string place;
  try {
    Steps steps;
    loads_ = 0;
    plan(steps);
    for (const Step& step : steps) {
      if (has_quit_) break;
      place = step.place;
      std::cout << execute(step.statement) << std::flush;
    }
    return Outcome::kDone;
  } catch (const std::exception& error) {
    std::cerr << as_text(place + error.what()) + "\n";
    const bool is_mistyped = dynamic_cast<const SyntaxError*>(&error) != nullptr;
    return is_mistyped ? Outcome::kMistyped : Outcome::kFailed;
  }
}

Outcome Shell::run_lines(const std::vector<std::string>& lines) {
  return run([&](Steps& steps) {
    for (const std::string& text : lines) {
      std::istringstream stream(text);
      for (std::string line; std::getline(stream, line);) plan_line(line, "", {}, 0, steps);
    }
  });
}

Outcome Shell::run_file(const std::string& path) {
  return run([&](Steps& steps) { plan_file(path, 1, steps); });
}

Outcome Shell::run_input(const std::vector<int>& stops) {
  Outcome first_failure = Outcome::kDone;
  const auto take = [&](std::string_view line) {
    const Outcome outcome = run_lines({std::string(line)});
    if (first_failure == Outcome::kDone) first_failure = outcome;
    return !has_quit_;
  };
  if (isatty(STDIN_FILENO) == 0) {
    read_lines(stops, take);
    return first_failure;
  }
  edit_lines(stops, take, std::bind_front(&Shell::look_up, this));
  return Outcome::kDone;
}

void Shell::plan_line(std::string_view line, const std::string& place, const fs::path& folder,
                      int depth, Steps& steps) {
  std::optional<Statement> statement;
  try {
    statement = parse(line);
  } catch (const SyntaxError& error) {
    throw SyntaxError(place + error.what());
  }
  if (!statement) return;
  if (statement->command->action == Action::kLoad) {
    if (depth >= kMaxDepth || ++loads_ > kMaxLoads) {
      throw SyntaxError(
          fmt::format("{}a script may load {} files, up to {} deep; does one load itself?", place,
                      kMaxLoads, kMaxDepth));
    }
    plan_file(resolve_path(statement->arguments[0].word, folder), depth + 1, steps);
    return;
  }
  if (steps.size() >= kMaxSteps) {
    throw SyntaxError(fmt::format("{}more than the limit of {} commands", place, kMaxSteps));
  }
  for (Argument& argument : statement->arguments) {
    if (argument.placeholder->source != Placeholder::Source::kFiles) continue;
    argument.word = fs::absolute(resolve_path(argument.word, {}));
  }
  steps.push_back({place, std::move(*statement)});
}

void Shell::plan_file(const std::string& path, int depth, Steps& steps) {
  std::istringstream stream(config::read_text(path, kMaxScriptBytes));
  int number = 0;
  for (std::string line; std::getline(stream, line);) {
    plan_line(line, fmt::format("{}:{}: ", path, ++number), fs::path(path).parent_path(), depth,
              steps);
  }
}

std::string Shell::execute(const Statement& statement) {
  const Command& command = *statement.command;
  if (command.action == Action::kQuit) {
    has_quit_ = true;
    return "";
  }
  if (command.action == Action::kHelp) {
    const std::string text = help(statement.arguments.empty() ? "" : statement.arguments[0].word);
    return json_ ? api::to_body({{"help", text}}) : text;
  }
  if (!json_ && !command.text_path.empty()) {
    return client_.call({"GET", std::string(command.text_path)});
  }

  std::string body = client_.call(request_for(statement));
  const Json answer = Json::parse(body);
  if (json_) return api::to_body(answer);
  if (command.render == nullptr) return "";
  const std::string earlier = std::exchange(last_answers_[command.render], std::move(body));
  return command.render(answer, earlier.empty() ? Json() : Json::parse(earlier));
}

std::vector<std::string> Shell::look_up(const Placeholder& placeholder,
                                        const std::string& begun) const {
  std::vector<std::string> words;
  try {
    if (placeholder.source == Placeholder::Source::kFiles) {
      words = files_like(begun);
    } else if (placeholder.source != Placeholder::Source::kNone) {
      const std::string list = placeholder.source == Placeholder::Source::kPorts ? "ports" : "jobs";
      const Json answer = Json::parse(client_.call({"GET", "/v1/" + list}));
      for (const Json& entry : answer.at(list)) {
        const auto name = entry.at("name").get<std::string>();
        words.push_back(cannot_complete(name) ? entry.at("id").dump() : name);
      }
    }
  } catch (const std::exception&) {
    return {};  // Running the command will name the cause.
  }
  std::erase_if(words, cannot_complete);
  if (placeholder.takes_all) words.emplace_back("all");
  return words;
}

}  // namespace weir::shell
