#include "ctrl/shell/script.hpp"

#include <cstdlib>

#include "ctrl/config/text_file.hpp"
#include "dataplane/base/text.hpp"

namespace weir::shell {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxScriptBytes = 1 << 20;
constexpr size_t kMaxSteps = 100'000;
constexpr size_t kMaxLoads = 256;
constexpr int kMaxDepth = 8;
constexpr size_t kMaxLoadedBytes = 4 << 20;

}  // namespace

std::string resolve_path(const std::string& word, const fs::path& folder) {
  const char* home = std::getenv("HOME");
  if (word.starts_with("~/") && home != nullptr) return home + word.substr(1);
  return folder / word;
}

void Script::add_file(const std::string& path, int depth) {
  const std::string text = config::read_text(path, kMaxScriptBytes);
  bytes_ += text.size();
  if (bytes_ > kMaxLoadedBytes) {
    throw SyntaxError(fmt::format("{}: the script's files have more than the limit of {} MiB", path,
                                  kMaxLoadedBytes >> 20));
  }
  files_.push_back(path);
  add_lines(text, files_.size() - 1, depth);
}

void Script::add_lines(std::string_view text, size_t file, int depth) {
  for (size_t number = 1, start = 0; start < text.size(); ++number, ++start) {
    if (text[start] == '\n') continue;
    const std::string_view line = text.substr(start, text.find('\n', start) - start);
    start += line.size();
    if (line[0] == '#') continue;
    std::string loaded;
    try {
      loaded = add_line({file, number, std::string(line)}, depth);
    } catch (const SyntaxError& error) {
      throw SyntaxError(place_of({file, number}) + error.what());
    }
    if (!loaded.empty()) add_file(loaded, depth + 1);
  }
}

std::string Script::add_line(Line line, int depth) {
  if (line.text.size() > kMaxLineBytes) {
    throw SyntaxError(fmt::format("a line is longer than the limit of {} bytes", kMaxLineBytes));
  }
  const std::string keyword = first_keyword(line.text);
  if (keyword.empty()) return "";
  if (keyword == "load") {
    if (depth >= kMaxDepth || ++loads_ > kMaxLoads) {
      throw SyntaxError(
          fmt::format("a script may load {} files, up to {} deep; does one load itself?", kMaxLoads,
                      kMaxDepth));
    }
    return resolve_path(parse(line.text).value().arguments[0].word,
                        fs::path(files_[line.file]).parent_path());
  }
  if (lines_.size() == kMaxSteps) {
    throw SyntaxError(fmt::format("more than the limit of {} commands", kMaxSteps));
  }
  lines_.push_back(std::move(line));
  return "";
}

std::string Script::place_of(const Line& line) const {
  return line.file == 0 ? "" : fmt::format("{}:{}: ", files_[line.file], line.number);
}

std::vector<Script::Step> Script::steps() const {
  std::vector<Step> steps;
  for (const Line& line : lines_) {
    try {
      steps.push_back({place_of(line), parse(line.text).value()});
    } catch (const SyntaxError& error) {
      throw SyntaxError(place_of(line) + error.what());
    }
    for (Argument& argument : steps.back().statement.arguments) {
      if (argument.placeholder->source != Placeholder::Source::kFiles) continue;
      argument.word = fs::absolute(resolve_path(argument.word, {}));
    }
  }
  return steps;
}

}  // namespace weir::shell
