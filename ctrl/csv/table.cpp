#include "ctrl/csv/table.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::csv {
namespace {

constexpr size_t kMostTitleRows = 100;
constexpr size_t kMaxRowCells = 16384;  // As in Excel.
constexpr size_t kMaxRowBytes = 1 << 20;
constexpr std::array<std::string_view, 5> kBlanks = {" ", "\t", "\u00a0", "\u202f", "\u200b"};

void trim(std::string& cell) {
  const auto is_plain = [](char c) { return static_cast<signed char>(c) > ' '; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return;
  std::string_view text = cell;
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  cell = std::string(text);
}

size_t group_mark_bytes(std::string_view text, char decimal_mark) {
  const std::string_view other = decimal_mark == '.' ? "," : ".";
  for (const std::string_view mark : {other, {" "}, {"'"}, {"\u00a0"}, {"\u202f"}, {"\u2019"}}) {
    if (text.starts_with(mark)) return mark.size();
  }
  return 0;
}

size_t leading_digits(std::string_view text) {
  return std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }) - text.begin();
}

class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  // The next row's cells, unquoted and trimmed. False at the end of the text, and for a row that
  // is too long. Empty lines are skipped.
  bool next(std::vector<std::string>& cells) {
    for (; rest_.starts_with('\n'); rest_.remove_prefix(1)) ++row_;
    if (rest_.empty()) return false;
    ++row_;
    cells.clear();
    cells.emplace_back();
    bool is_blank = true;  // A quote opens a quoted cell only while this holds.
    for (const size_t before = rest_.size(); !rest_.empty();) {
      if (before - rest_.size() > kMaxRowBytes || cells.size() > kMaxRowCells) return false;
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
    for (std::string& cell : cells) trim(cell);
    return true;
  }

  size_t row() const { return row_; }  // The last row's number, from 1.
  bool is_done() const { return rest_.empty(); }
  bool ends_in_quotes() const { return is_quoted_; }

 private:
  std::string_view rest_;
  char separator_;
  size_t row_ = 0;
  bool is_quoted_ = false;
};

// Parses a finite number with this decimal mark. The other mark, a space or an apostrophe may
// separate thousands.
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

std::string key_of(std::string_view name) {
  std::string key = config::lower(name);
  std::erase_if(key, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
  return key;
}

// A comment needs a space after '#', so that a spreadsheet's "#DIV/0!" is reported.
bool is_comment(const std::string& cell) { return cell == "#" || cell.starts_with("# "); }

std::string names_of(const Table::Column& column) {
  return column.alias.empty() ? std::string(column.name)
                              : fmt::format("{} (or {})", column.name, column.alias);
}

}  // namespace

Table::Table(std::string file, std::string_view text, std::span<const Column> columns,
             size_t max_rows, std::string_view item)
    : file_(std::move(file)), text_(text), columns_(columns) {
  for (const Column& column : columns) keys_.push_back({key_of(column.name), key_of(column.alias)});
  find_header();
  check_header();
  size_t count = 0;
  for_each_row([&](const Row& row) {
    if (++count > max_rows)
      fail(row.number, fmt::format("a trace has at most {} {}s", max_rows, item));
    if (deciding_row_ == 0) find_decimal_mark(row);
  });
  if (count == 0) fail(header_.row, fmt::format("no {} follows this header", item));
}

void Table::fail(size_t row, const std::string& cause) const {
  throw config::Error(fmt::format("{}: row {}: {}", file_, row, cause));
}

bool Table::is_missing(const std::string& cell) {
  constexpr std::array<std::string_view, 8> kWords = {"",    "-",    "na",   "n/a",
                                                      "nan", "null", "none", "#n/a"};
  return std::ranges::count(kWords, config::lower(cell)) != 0;
}

size_t Table::column_named(const std::string& name) const {
  if (name.empty() || leading_digits(name) != 0) return kAbsent;
  const std::string key = key_of(name);
  if (key.empty()) return kAbsent;
  const auto found =
      std::ranges::find_if(keys_, [&](const auto& own) { return key == own[0] || key == own[1]; });
  return found == keys_.end() ? kAbsent : found - keys_.begin();
}

// The header is the row that names the most known columns, under any separator.
void Table::find_header() {
  for (const char separator : {',', ';', '\t', '|'}) {
    RowReader rows(text_, separator);
    for (Header each{separator}; rows.row() < kMostTitleRows && rows.next(each.cells);) {
      each.row = rows.row();
      each.places.assign(columns_.size(), kAbsent);
      for (size_t place = 0; place < each.cells.size(); ++place) {
        const size_t column = column_named(each.cells[place]);
        if (column != kAbsent && each.places[column] == kAbsent) each.places[column] = place;
      }
      each.known = columns_.size() - std::ranges::count(each.places, kAbsent);
      if (each.known > header_.known) header_ = each;
    }
  }
}

void Table::check_header() const {
  if (header_.known == 0) {
    std::string names;
    for (const Column& column : columns_) {
      if (!column.is_optional) names += (names.empty() ? "" : ", ") + names_of(column);
    }
    throw config::Error(fmt::format("{}: no row names the columns {}", file_, names));
  }
  for (size_t place = 0; place < header_.cells.size(); ++place) {
    const size_t column = column_named(header_.cells[place]);
    if (column != kAbsent && header_.places[column] != place) {
      fail(header_.row, "two columns are called " + names_of(columns_[column]));
    }
  }
  for (size_t column = 0; column < columns_.size(); ++column) {
    if (has(column) || columns_[column].is_optional) continue;
    fail(header_.row, "no column is called " + names_of(columns_[column]));
  }
}

void Table::for_each_row(const std::function<void(const Row&)>& visit) const {
  RowReader rows(text_, header_.separator);
  Row row{.cells = std::vector<std::string>(columns_.size())};
  for (std::vector<std::string> cells; rows.next(cells);) {
    if (rows.ends_in_quotes()) fail(rows.row(), "a quote is never closed");
    const size_t all = cells.size();
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (rows.row() <= header_.row || cells.empty() || is_comment(cells[0])) continue;
    if (cells.size() > header_.cells.size()) {
      fail(rows.row(),
           fmt::format("it has {} cells, and the header {}; a cell with '{}' in it needs quotes",
                       cells.size(), header_.cells.size(), header_.separator));
    }
    row.number = rows.row();
    for (size_t column = 0; column < columns_.size(); ++column) {
      const size_t place = header_.places[column];
      if (place == kAbsent) continue;
      if (place >= all) fail(row.number, fmt::format("it ends before {}", columns_[column].name));
      row.cells[column] = place < cells.size() ? std::move(cells[place]) : std::string();
    }
    if (column_named(row.cells[0]) != 0) visit(row);  // Joined files repeat the header.
  }
  if (rows.is_done()) return;
  fail(rows.row(),
       fmt::format("it is longer than the limit of {} cells or {} bytes{}", kMaxRowCells,
                   kMaxRowBytes, rows.ends_in_quotes() ? "; is a quote never closed?" : ""));
}

// The first cell that parses with only one of the marks decides for the whole file.
void Table::find_decimal_mark(const Row& row) {
  for (const std::string& cell : row.cells) {
    if (std::ranges::none_of(cell, [](char c) { return c == '.' || c == ','; })) continue;
    const bool with_point = parse_number(cell, '.').has_value();
    if (with_point == parse_number(cell, ',').has_value()) continue;
    decimal_mark_ = with_point ? '.' : ',';
    deciding_row_ = row.number;
    return;
  }
}

double Table::number(const Row& row, size_t column) const {
  const std::string& cell = row.cells[column];
  const Column& known = columns_[column];
  const auto reject = [&](const std::string& cause) {
    fail(row.number, fmt::format("{} {}{}", known.name, config::quote(cell), cause));
  };
  if (is_missing(cell)) fail(row.number, fmt::format("{} has no value", known.name));
  const auto value = parse_number(cell, decimal_mark_);
  const auto otherwise = parse_number(cell, decimal_mark_ == '.' ? ',' : '.');
  if (!value) {
    reject(otherwise ? fmt::format(" has another decimal mark than row {}", deciding_row_)
                     : " is not a number");
  }
  // Between commas, a point is always a decimal point.
  const bool is_plain = header_.separator == ',' && cell.find(',') == std::string::npos;
  if (deciding_row_ == 0 && value != otherwise && !is_plain) {
    reject(
        " is ambiguous: give it more or fewer than three decimals, or leave out the mark between "
        "thousands");
  }
  const double number = value.value_or(0);
  if (number < 0) reject(" is negative");
  if (number > known.max) reject(fmt::format(" is more than {}", std::llround(known.max)));
  return number;
}

}  // namespace weir::csv
