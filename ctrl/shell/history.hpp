#pragma once

#include <deque>
#include <filesystem>
#include <string>

namespace weir::shell {

// The last lines typed, kept in $XDG_STATE_HOME/weir/history where that can be written.
class History {
 public:
  History();

  const std::deque<std::string>& lines() const { return lines_; }
  // False for a blank line or a repeat, which it leaves out.
  bool add(const std::string& line);

 private:
  std::filesystem::path path_;
  std::deque<std::string> lines_;
};

}  // namespace weir::shell
