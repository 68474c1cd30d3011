#include "ctrl/shell/shell.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <functional>
#include <iostream>

#include "ctrl/shell/input.hpp"
#include "ctrl/shell/script.hpp"
#include "dataplane/base/text.hpp"

namespace weir::shell {
namespace {

namespace fs = std::filesystem;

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
    Script script;
    plan(script);
    for (const Script::Step& step : script.steps()) {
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
  return run([&](Script& script) {
    for (const std::string& text : lines) script.add_text(text);
  });
}

Outcome Shell::run_file(const std::string& path) {
  return run([&](Script& script) { script.add_file(path); });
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
  const Json answer = api::parse_answer(body);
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
      const Json answer = api::parse_answer(client_.call({"GET", "/v1/" + list}));
      for (const Json& entry : answer.at(list)) {
        const auto name = entry.at("name").get<std::string>();
        const bool is_number = name.find_first_not_of("0123456789") == std::string::npos;
        words.push_back(cannot_complete(name) ? "id:" + entry.at("id").dump()
                                              : (is_number ? "name:" : "") + name);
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
