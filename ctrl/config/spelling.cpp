#include "ctrl/config/spelling.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "ctrl/config/error.hpp"

namespace weir::config {
namespace {

constexpr size_t kMaxNameBytes = 63;
constexpr size_t kMaxQuotedBytes = 120;
constexpr size_t kMaxNamesListed = 16;

// Counts the edits that turn one word into the other. Swapping two neighbours is one edit.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

bool is_alphanumeric(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

}  // namespace

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string quote(std::string_view text) {
  std::string result = "'";
  for (const char c : text.substr(0, kMaxQuotedBytes)) {
    const auto byte = static_cast<unsigned char>(c);
    result += byte >= ' ' && byte <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return result + (text.size() > kMaxQuotedBytes ? "...'" : "'");
}

std::string suggest(std::string_view word, const std::vector<std::string_view>& valid) {
  if (valid.empty()) return "";
  const std::string typed = lower(word.substr(0, kMaxQuotedBytes));
  std::string_view nearest;
  size_t least = std::numeric_limits<size_t>::max();
  for (const std::string_view candidate : valid) {
    const size_t distance = edit_distance(typed, lower(candidate));
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  const size_t length = std::max(typed.size(), nearest.size());
  if (least < length && least <= std::max<size_t>(1, (length + 1) / 3)) {
    return fmt::format("; did you mean {}?", quote(nearest));
  }
  if (valid.size() > kMaxNamesListed) return fmt::format("; the nearest is {}", quote(nearest));
  return fmt::format("; expected one of: {}", fmt::join(valid, ", "));
}

void check_name(std::string_view name) {
  const bool plain = std::ranges::all_of(
      name, [](char c) { return is_alphanumeric(c) || c == '_' || c == '-' || c == '.'; });
  if (name.empty() || name.size() > kMaxNameBytes || !plain || !is_alphanumeric(name[0])) {
    throw Error(
        fmt::format("{} is not a name: use 1 to {} letters, digits, '_', '-' and '.', starting "
                    "with a letter or digit",
                    quote(name), kMaxNameBytes));
  }
}

}  // namespace weir::config
