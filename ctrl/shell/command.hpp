// The shell's language. Its parser, help and completion all come from these tables.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ctrl/http/json.hpp"

namespace weir::shell {

using api::Json;

// A word in capitals in a command's form.
struct Placeholder {
  std::string_view name;
  std::string_view meaning;
  std::string_view key;             // The JSON key in a request's body.
  void (*check)(std::string_view);  // Throws config::Error. Null where any word will do.
  enum class Source : uint8_t { kNone, kPorts, kJobs, kFiles } source = Source::kNone;
  bool takes_all = false;
};

// `earlier` is the last answer that this renderer got in this shell, or null.
using Renderer = std::string (*)(const Json& answer, const Json& earlier);

enum class Action : uint8_t { kRequest, kHelp, kLoad, kQuit };

struct Command {
  std::string_view first_word() const { return form.substr(0, form.find(' ')); }

  std::string_view topic;
  // Keywords and placeholders. It may end with one "PLACEHOLDER...", which takes several words,
  // or with any number of "[keyword PLACEHOLDER]", which come in any order.
  std::string_view form;
  std::string_view help;
  std::string_view method;
  // "{PLACEHOLDER}" stands for its word. Those that the path does not use go into the body.
  std::string_view path;
  Renderer render = nullptr;
  std::string_view body = "{}";
  std::string_view text_path;  // A route that returns text to print as it is.
  Action action = Action::kRequest;
};

const std::vector<Command>& commands();
// Null for a keyword.
const Placeholder* find_placeholder(std::string_view word);

// Help for all commands, or for those with this topic or first word. Throws config::Error.
std::string help(std::string_view subject = {});

}  // namespace weir::shell
