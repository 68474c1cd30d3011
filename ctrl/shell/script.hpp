// The commands of some lines or of a file, with those of the files that they load.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ctrl/shell/parser.hpp"

namespace weir::shell {

// Expands "~/", since no shell has, and resolves a relative path against `folder`.
std::string resolve_path(const std::string& word, const std::filesystem::path& folder);

// Lines are gathered before they are parsed, so that a script past a limit is refused at once.
// Every method may throw SyntaxError, or config::Error for a file that cannot be read.
class Script {
 public:
  struct Step {
    std::string place;  // As in "FILE:3: ".
    Statement statement;
  };

  void add_text(std::string_view text) { add_lines(text, 0, 0); }
  void add_file(const std::string& path, int depth = 1);
  std::vector<Step> steps() const;

 private:
  struct Line {
    size_t file = 0;
    size_t number = 0;
    std::string text;
  };

  void add_lines(std::string_view text, size_t file, int depth);
  // Returns the path of the file that the line loads, or else keeps the line and returns "".
  std::string add_line(Line line, int depth);
  std::string place_of(const Line& line) const;

  std::vector<std::string> files_ = {""};  // The first stands for lines that are in no file.
  std::vector<Line> lines_;
  size_t bytes_ = 0;
  size_t loads_ = 0;
};

}  // namespace weir::shell
