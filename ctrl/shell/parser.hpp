// Parses and completes lines by the table of commands.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "ctrl/http/message.hpp"
#include "ctrl/shell/command.hpp"

namespace weir::shell {

inline constexpr size_t kMaxLineBytes = 64 << 10;

class SyntaxError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Argument {
  const Placeholder* placeholder;
  std::string word;
};

struct Statement {
  const Command* command;
  std::vector<Argument> arguments;
};

// In lower case, and empty for a line with no words. It is far cheaper than parse().
std::string first_keyword(std::string_view line);
// None for a line with no words. Throws SyntaxError.
std::optional<Statement> parse(std::string_view line);

api::Request request_for(const Statement& statement);

struct Completion {
  std::string addition;              // What every choice continues with.
  std::vector<std::string> choices;  // The words that could be here, with what they mean.
  std::vector<std::string> forms;    // The commands that the line could become, with their help.
};

// The words that a placeholder could stand for, given how the word starts.
using Lookup = std::function<std::vector<std::string>(const Placeholder&, const std::string&)>;

Completion complete(std::string_view line, const Lookup& lookup);

}  // namespace weir::shell
