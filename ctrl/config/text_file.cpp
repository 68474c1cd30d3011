#include "ctrl/config/text_file.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>
#include <system_error>

#include "ctrl/config/error.hpp"
#include "ctrl/config/units.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

using namespace std::string_view_literals;

constexpr size_t kBlockBytes = 65536;

Error unreadable(const std::string& path) {
  return Error{fmt::format("cannot read {}: {}", path, std::generic_category().message(errno))};
}

Error too_large(const std::string& path, size_t max_bytes) {
  return Error{
      fmt::format("{}: the file is larger than the limit of {}", path, format_bytes(max_bytes))};
}

// Detects UTF-16 and UTF-32 as YAML does: by the byte order mark, or by the zero bytes of an ASCII
// first character.
const char* wide_encoding(std::string_view bytes) {
  if (bytes.size() < 4) return nullptr;
  if (bytes.starts_with("\0\0"sv)) return "UTF-32BE";
  if (bytes.substr(2, 2) == "\0\0"sv) return "UTF-32LE";
  if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return "UTF-16BE";
  if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return "UTF-16LE";
  return nullptr;
}

// Converts a file block by block, so that its text is in memory only once.
class Utf8Converter {
 public:
  Utf8Converter(const std::string& path, const char* encoding)
      : damaged_(fmt::format("{}: this is not a text file, or is damaged {}", path, encoding)),
        state_(iconv_open("UTF-8", encoding)) {
    if (reinterpret_cast<intptr_t>(state_) == -1) throw unreadable(path);
  }
  Utf8Converter(const Utf8Converter&) = delete;
  ~Utf8Converter() { iconv_close(state_); }

  void append(std::string_view block, bool is_last, std::string& text) {
    pending_ += block;
    const size_t before = text.size();
    size_t in_left = pending_.size();
    size_t out_left = 2 * in_left;
    text.resize(before + out_left);
    char* in = pending_.data();
    char* out = text.data() + before;
    iconv(state_, &in, &in_left, &out, &out_left);
    if (in_left != 0 && (is_last || errno != EINVAL)) throw Error(damaged_);
    text.resize(text.size() - out_left);
    pending_.erase(0, pending_.size() - in_left);
  }

 private:
  std::string damaged_;
  iconv_t state_;
  std::string pending_;  // The start of a character that the next block ends.
};

std::string read_utf8(const std::string& path, size_t max_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw unreadable(path);
  std::error_code has_no_size;
  const size_t size = std::filesystem::file_size(path, has_no_size);
  if (!has_no_size && size > max_bytes) throw too_large(path, max_bytes);

  std::string text;
  text.reserve((has_no_size ? max_bytes : size) + 3 * kBlockBytes);  // Growing would double it.
  std::unique_ptr<Utf8Converter> converter;
  std::array<char, kBlockBytes> block{};
  for (size_t total = 0; std::feof(file.get()) == 0;) {
    const std::string_view bytes(block.data(),
                                 std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw unreadable(path);
    if (const char* encoding = total == 0 ? wide_encoding(bytes) : nullptr) {
      converter = std::make_unique<Utf8Converter>(path, encoding);
    }
    if (converter) {
      converter->append(bytes, std::feof(file.get()) != 0, text);
    } else {
      text += bytes;
    }
    total += bytes.size();
    if (std::max(total, text.size()) > max_bytes) throw too_large(path, max_bytes);
  }
  return text;
}

}  // namespace

void require_rereadable(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored))
    throw Error(path + " is not a file that can be read again");
}

std::string read_text(const std::string& path, size_t max_bytes) {
  std::string text = read_utf8(path, max_bytes);
  std::string_view rest = text;
  while (rest.starts_with("\ufeff")) rest.remove_prefix("\ufeff"sv.size());
  if (rest.ends_with('\x1a')) rest.remove_suffix(1);  // The end mark of DOS's `copy`.

  char* out = text.data();
  char previous = 0;
  for (const char c : rest) {
    if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\r' && c != '\t') {
      throw Error(fmt::format("{}:{}: this is not a text file: it has the control character {}",
                              path, std::count(text.data(), out, '\n') + 1, int{c}));
    }
    if (c != '\n' || previous != '\r') *out++ = c == '\r' ? '\n' : c;
    previous = c;
  }
  text.resize(out - text.data());
  return text;
}

}  // namespace weir::config
