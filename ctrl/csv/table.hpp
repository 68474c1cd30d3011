// Columns of numbers in CSV text, as programs and spreadsheets save it.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ctrl/config/error.hpp"

namespace weir::csv {

// Detects the separator, the header and the decimal mark, and ignores unknown columns. Errors name
// the file, the row and the cause.
class Table {
 public:
  struct Column {
    std::string_view name;
    std::string_view alias;
    double max = 0;
    bool is_optional = false;
  };

  struct Row {
    size_t number = 0;
    std::vector<std::string> cells;  // By column.
  };

  // `text` and `columns` must outlive the table. `item` is what errors call a row, as in "job".
  Table(std::string file, std::string_view text, std::span<const Column> columns, size_t max_rows,
        std::string_view item);

  // There is at least one row. The table keeps none, so it takes no memory beyond the text.
  void for_each_row(const std::function<void(const Row&)>& visit) const;
  bool has(size_t column) const { return header_.places[column] != kAbsent; }
  // Throws unless the cell is a number from 0 to the column's max.
  double number(const Row& row, size_t column) const;
  static bool is_missing(const std::string& cell);
  [[noreturn]] void fail(size_t row, const std::string& cause) const;

 private:
  static constexpr size_t kAbsent = std::string::npos;

  struct Header {
    char separator = ',';
    size_t row = 0;
    std::vector<std::string> cells;
    std::vector<size_t> places;  // By column.
    size_t known = 0;
  };

  size_t column_named(const std::string& name) const;
  void find_header();
  void check_header() const;
  void find_decimal_mark(const Row& row);

  std::string file_;
  std::string_view text_;
  std::span<const Column> columns_;
  std::vector<std::array<std::string, 2>> keys_;  // Of each column's name and alias.
  Header header_;
  char decimal_mark_ = '.';
  size_t deciding_row_ = 0;
};

}  // namespace weir::csv
