#include "ctrl/config/text_file.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>
#include <system_error>

#include "ctrl/config/error.hpp"
#include "ctrl/config/units.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

using namespace std::string_view_literals;

Error unreadable(const std::string& path) {
  return Error{fmt::format("cannot read {}: {}", path, std::generic_category().message(errno))};
}

std::string read_bytes(const std::string& path, size_t max_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw unreadable(path);
  std::string bytes;
  std::array<char, 65536> block{};
  while (std::feof(file.get()) == 0) {
    const size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) throw unreadable(path);
    bytes.append(block.data(), count);
    if (bytes.size() > max_bytes) {
      throw Error(fmt::format("{}: the file is larger than the limit of {}", path,
                              format_bytes(max_bytes)));
    }
  }
  return bytes;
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

std::string to_utf8(const std::string& path, std::string bytes) {
  const char* encoding = wide_encoding(bytes);
  if (encoding == nullptr) return bytes;
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) throw unreadable(path);
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0)
    throw Error(fmt::format("{}: this is not a text file, or is damaged {}", path, encoding));
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string read_text(const std::string& path, size_t max_bytes) {
  const std::string saved = to_utf8(path, read_bytes(path, max_bytes));
  std::string_view rest = saved;
  while (rest.starts_with("\ufeff")) rest.remove_prefix("\ufeff"sv.size());
  if (rest.ends_with('\x1a')) rest.remove_suffix(1);  // The end mark of DOS's `copy`.

  std::string text;
  text.reserve(rest.size());
  char previous = 0;
  for (const char c : rest) {
    if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\r' && c != '\t') {
      throw Error(fmt::format("{}:{}: this is not a text file: it has the control character {}",
                              path, std::ranges::count(text, '\n') + 1, int{c}));
    }
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

}  // namespace weir::config
