#include "ctrl/shell/history.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "dataplane/base/printable.hpp"

namespace weir::shell {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxLines = 200;
constexpr size_t kMaxLineBytes = 500;  // Fits the line editor's buffer.

// Returns no path if the folder is another user's, as under sudo -E, so that root leaves no files
// there.
fs::path history_path() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* folder = state != nullptr ? state : std::getenv("HOME");
  struct stat status {};
  if (folder == nullptr || stat(folder, &status) != 0 || status.st_uid != geteuid()) return {};
  return fs::path(folder) / (state != nullptr ? "weir" : ".local/state/weir") / "history";
}

}  // namespace

History::History() : path_(history_path()) {
  std::ifstream file(path_);
  size_t count = 0;
  for (std::string line; std::getline(file, line); ++count) {
    if (line.size() > kMaxLineBytes || as_text(line, Charset::kAscii) != line) continue;
    lines_.push_back(line);
    if (lines_.size() > kMaxLines) lines_.pop_front();
  }
  if (count <= 2 * kMaxLines) return;
  std::ofstream trimmed(path_);
  for (const std::string& line : lines_) trimmed << line << '\n';
}

bool History::add(const std::string& line) {
  const bool is_blank = line.find_first_not_of(' ') == std::string::npos;
  if (is_blank || (!lines_.empty() && lines_.back() == line)) return false;
  lines_.push_back(line);
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  std::ofstream(path_, std::ios::app) << line << '\n';
  return true;
}

}  // namespace weir::shell
