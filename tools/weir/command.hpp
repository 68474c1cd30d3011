// One definition of a command gives its parser, help, manual page and completion.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace weir::tools {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// A wrong call. Any other exception from a command is a failure.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  std::string names;  // As in "-c,--config"; with no dash, a positional argument.
  std::string value;  // What help calls its value, as in "FILE". Empty for a flag.
  std::string help;
  // The target's value before parsing is the default.
  std::variant<bool*, int64_t*, double*, std::string*, std::vector<std::string>*> target;
  bool required = false;
};

// Options that have an effect only with another, or only without it. Each goes by its last name.
// Released command lines must go on working, so one that has none gets a warning and no error.
struct Dependence {
  std::vector<std::string> options;
  bool need_other = false;
  std::string other;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  // Gets the words after "--", and returns the exit status. The closure owns the options' targets.
  std::function<int(const std::vector<std::string>& trailing)> run;
  std::string trailing;  // What help calls those words, if the command takes any.
  std::vector<Command> subcommands;
  std::vector<Dependence> dependences;
  // If set, it may move words across the "--" before they are parsed. `own` starts after the
  // command's name. It may throw UsageError.
  void (*rearrange)(const Command&, std::vector<std::string>& own,
                    std::vector<std::string>& trailing) = nullptr;
};

// Parses the arguments and runs the command that they name.
int dispatch(const Command& program, int argc, char** argv);

}  // namespace weir::tools
