// Runs the shell's commands against a switch's management API.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ctrl/http/client.hpp"
#include "ctrl/shell/parser.hpp"

namespace weir::shell {

// Also the program's exit status.
enum class Outcome : uint8_t { kDone, kFailed, kMistyped };

// Results go to standard output, and errors to standard error.
class Shell {
 public:
  // With `json`, each command prints the API's answer on one line.
  explicit Shell(api::Client client, bool json = false) : client_(std::move(client)), json_(json) {}

  // These run nothing unless every line parses, and stop at the first that fails.
  Outcome run_lines(const std::vector<std::string>& lines);
  Outcome run_file(const std::string& path);

  // Takes commands from standard input until its end, quit, or one of the `stops` turns readable.
  // A terminal gets a prompt and editing. Otherwise the outcome is that of the first failure.
  Outcome run_input(const std::vector<int>& stops = {});

  bool has_quit() const { return has_quit_; }

 private:
  template <typename Plan>
  Outcome run(Plan plan);
  std::string execute(const Statement& statement);
  std::vector<std::string> look_up(const Placeholder& placeholder, const std::string& begun) const;

  api::Client client_;
  bool json_;
  bool has_quit_ = false;
  std::map<Renderer, std::string> last_answers_;
};

}  // namespace weir::shell
