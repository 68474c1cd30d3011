#include "ctrl/shell/input.hpp"

#include <cmdline_parse.h>
#include <cmdline_rdline.h>
#include <poll.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "ctrl/log/log.hpp"
#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/socket/doorbell.hpp"

namespace weir::shell {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPrompt = "weir> ";
constexpr size_t kHistoryLines = 200;
constexpr size_t kMaxHistoryBytes = 8 << 20;
constexpr size_t kMaxHistoryLineBytes = 500;  // Fits the line editor's buffer.

enum class Reading : uint8_t { kByte, kEnd, kStopped, kWoken };

// Reads one byte at a time, so that input after `quit` is left for the next reader.
Reading read_byte(const std::vector<int>& stops, char& byte, int wake = -1) {
  std::vector<pollfd> waits = {{STDIN_FILENO, POLLIN}, {wake, POLLIN}};
  for (const int stop : stops) waits.push_back({stop, POLLIN});
  while (true) {
    const int ready = poll(waits.data(), waits.size(), -1);
    if (ready < 0) continue;
    const auto has_fired = [](const pollfd& each) { return each.revents != 0; };
    if (std::any_of(waits.begin() + 2, waits.end(), has_fired)) return Reading::kStopped;
    if (has_fired(waits[1])) return Reading::kWoken;
    const ssize_t count = read(STDIN_FILENO, &byte, 1);
    if (count == 1) return Reading::kByte;
    if (count == 0 || (errno != EINTR && errno != EAGAIN)) return Reading::kEnd;
  }
}

// Puts the terminal in raw mode for its lifetime: keys, including Ctrl-C, arrive at once and are
// not echoed.
class RawTerminal {
 public:
  RawTerminal() {
    tcgetattr(STDIN_FILENO, &original_);
    termios raw = original_;
    raw.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO | ISIG);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  }
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal() { tcsetattr(STDIN_FILENO, TCSANOW, &original_); }

 private:
  termios original_{};
};

// Returns no path if the folder is another user's, as under sudo -E, so that root leaves no files
// there.
fs::path history_path() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* folder = state != nullptr ? state : std::getenv("HOME");
  struct stat status {};
  if (folder == nullptr || stat(folder, &status) != 0 || status.st_uid != geteuid()) return {};
  return fs::path(folder) / (state != nullptr ? "weir" : ".local/state/weir") / "history";
}

// The last lines typed, kept in a file where that can be written.
class History {
 public:
  History() : path_(history_path()) {
    std::error_code has_no_size;
    if (fs::file_size(path_, has_no_size) > kMaxHistoryBytes) return;
    std::ifstream file(path_);
    size_t count = 0;
    for (std::string line; std::getline(file, line); ++count) {
      if (line.size() > kMaxHistoryLineBytes || as_text(line, Charset::kAscii) != line) continue;
      lines_.push_back(line);
      if (lines_.size() > kHistoryLines) lines_.pop_front();
    }
    if (count <= 2 * kHistoryLines) return;
    std::ofstream trimmed(path_);
    for (const std::string& line : lines_) trimmed << line << '\n';
  }

  // Returns false for a blank line or a repeat, which is left out.
  bool add(const std::string& line) {
    const bool is_blank = line.find_first_not_of(' ') == std::string::npos;
    if (is_blank || (!lines_.empty() && lines_.back() == line)) return false;
    lines_.push_back(line);
    std::error_code ignored;
    fs::create_directories(path_.parent_path(), ignored);
    std::ofstream(path_, std::ios::app) << line << '\n';
    return true;
  }

  const std::deque<std::string>& lines() const { return lines_; }

 private:
  fs::path path_;
  std::deque<std::string> lines_;
};

// While one exists, log lines that would go to a terminal wait for the editor to print them. The
// threads that log never call the editor, which may itself be waiting for them.
class HeldLog {
 public:
  HeldLog() {
    if (isatty(STDERR_FILENO) == 0) return;
    divert_log([this](std::string_view line) {
      constexpr size_t kMaxHeldBytes = 1 << 20;
      const std::lock_guard lock(mutex_);
      if (text_.size() > kMaxHeldBytes) return false;
      text_ += line;
      doorbell_.ring();
      return true;
    });
  }
  HeldLog(const HeldLog&) = delete;
  ~HeldLog() {
    divert_log({});
    print();
  }

  int descriptor() const { return doorbell_.descriptor(); }
  void print() {
    doorbell_.silence();
    std::unique_lock lock(mutex_);
    const std::string text = std::exchange(text_, {});
    lock.unlock();
    std::fwrite(text.data(), 1, text.size(), stderr);
  }

 private:
  Doorbell doorbell_;
  std::mutex mutex_;
  std::string text_;
};

class Editor {
 public:
  Editor(const std::vector<int>& stops, const Lookup& lookup)
      : stops_(stops),
        lookup_(lookup),
        rdline_(rdline_new(on_output, on_line, on_completion, this), rdline_free) {
    if (!rdline_) throw std::bad_alloc();
    for (const std::string& line : history_.lines())
      rdline_add_history(rdline_.get(), line.c_str());
  }

  std::optional<std::string> next_line() {
    HeldLog log;
    rdline_newline(rdline_.get(), kPrompt);
    int result = RDLINE_RES_SUCCESS;
    while (result != RDLINE_RES_VALIDATED) {
      std::fflush(screen_);
      char key = 0;
      const Reading reading = read_byte(stops_, key, log.descriptor());
      if (reading == Reading::kWoken) {
        std::fputs("\r\033[K", stderr);  // Erases the prompt's line.
        log.print();
        rdline_redisplay(rdline_.get());
        continue;
      }
      result = reading == Reading::kByte ? rdline_char_in(rdline_.get(), key) : RDLINE_RES_EOF;
      if (result == RDLINE_RES_EOF) {
        std::fputs("\n", screen_);
        return std::nullopt;
      }
    }
    std::fflush(screen_);
    if (history_.add(line_)) rdline_add_history(rdline_.get(), line_.c_str());
    return line_;
  }

 private:
  static Editor& of(rdline* source) { return *static_cast<Editor*>(rdline_get_opaque(source)); }

  static int on_output(rdline* source, char c) { return std::fputc(c, of(source).screen_); }

  static void on_line(rdline* source, const char* text, unsigned /*size*/) {
    const std::string_view line = text;
    of(source).line_ = line.substr(0, line.find('\n'));
  }

  // `state` starts at 0 for Tab and -1 for "?". The library then asks for one line of the list
  // after another.
  static int on_completion(rdline* source, const char* text, char* out, unsigned size, int* state) {
    Editor& editor = of(source);
    if (*state <= 0) {
      Completion completion = complete(text, editor.lookup_);
      if (*state == 0 && !completion.addition.empty()) {
        std::snprintf(out, size, "%s", completion.addition.c_str());
        return CMDLINE_PARSE_COMPLETED_BUFFER;
      }
      editor.listed_ = std::move(*state == 0 ? completion.choices : completion.forms);
      *state = 0;
    }
    if (static_cast<size_t>(*state) == editor.listed_.size())
      return CMDLINE_PARSE_COMPLETE_FINISHED;
    std::snprintf(out, size, "%s", editor.listed_[(*state)++].c_str());
    return CMDLINE_PARSE_COMPLETE_AGAIN;
  }

  const std::vector<int>& stops_;
  const Lookup& lookup_;
  // The prompt stays in sight when results are sent to a file.
  FILE* screen_ = isatty(STDOUT_FILENO) != 0 ? stdout : stderr;
  RawTerminal terminal_;
  History history_;
  std::unique_ptr<rdline, void (*)(rdline*)> rdline_;
  std::string line_;
  std::vector<std::string> listed_;
};

}  // namespace

void read_lines(const std::vector<int>& stops, const TakeLine& take) {
  std::string line;
  char byte = 0;
  Reading reading = Reading::kByte;
  while ((reading = read_byte(stops, byte)) == Reading::kByte) {
    if (byte == '\n' || byte == '\r') {
      if (!take(std::exchange(line, {}))) return;
    } else if (byte == '\0') {
      throw SyntaxError("the input is not UTF-8 text; give a UTF-16 script to -f or load");
    } else if (line.size() == kMaxLineBytes) {
      throw SyntaxError(fmt::format("a line is longer than the limit of {} bytes", kMaxLineBytes));
    } else {
      line += byte;
    }
  }
  if (reading == Reading::kEnd) take(line);
}

void edit_lines(const std::vector<int>& stops, const TakeLine& take, const Lookup& lookup) {
  Editor editor(stops, lookup);
  while (const std::optional<std::string> line = editor.next_line()) {
    if (!take(*line)) return;
  }
}

}  // namespace weir::shell
