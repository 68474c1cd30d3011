#include "ctrl/csv/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace weir::csv {
namespace {

constexpr std::array<std::string_view, 5> kBlanks = {" ", "\t", "\u00a0", "\u202f", "\u200b"};

std::string trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return std::string(text);
}

size_t group_mark_bytes(std::string_view text, char decimal_mark) {
  const std::string_view other = decimal_mark == '.' ? "," : ".";
  for (const std::string_view mark : {other, {" "}, {"'"}, {"\u00a0"}, {"\u202f"}, {"\u2019"}}) {
    if (text.starts_with(mark)) return mark.size();
  }
  return 0;
}

size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

}  // namespace

bool RowReader::next(std::vector<std::string>& cells) {
  if (rest_.empty()) return false;
  ++row_;
  cells.assign(1, "");
  bool is_blank = true;  // A quote opens a quoted cell only while this holds.
  while (!rest_.empty()) {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    if (is_quoted_) {
      is_quoted_ = c != '"' || rest_.starts_with('"');
      if (is_quoted_) cells.back() += c;
      if (is_quoted_ && c == '"') rest_.remove_prefix(1);
    } else if (c == '\n') {
      break;
    } else if (c == separator_) {
      cells.emplace_back();
      is_blank = true;
    } else {
      is_quoted_ = c == '"' && is_blank;
      is_blank &= c == ' ';
      if (!is_quoted_) cells.back() += c;
    }
  }
  for (std::string& cell : cells) cell = trimmed(cell);
  return true;
}

std::optional<double> parse_number(std::string_view cell, char decimal_mark) {
  std::string plain;
  if (cell.starts_with('-')) plain = "-";
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const size_t first_group = leading_digits(cell);
  const bool may_group = first_group >= 1 && first_group <= 3 && cell.front() != '0';
  plain += cell.substr(0, first_group);
  cell.remove_prefix(first_group);
  while (const size_t mark = group_mark_bytes(cell, decimal_mark)) {
    if (!may_group || leading_digits(cell.substr(mark)) != 3) return std::nullopt;
    plain += cell.substr(mark, 3);
    cell.remove_prefix(mark + 3);
  }
  if (decimal_mark != '.' && cell.find('.') != std::string_view::npos) return std::nullopt;
  plain += cell;
  std::ranges::replace(plain, decimal_mark, '.');
  double value = 0;
  const char* const end = plain.data() + plain.size();
  const auto [stop, error] = std::from_chars(plain.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

}  // namespace weir::csv
