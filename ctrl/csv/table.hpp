// Columns of numbers in CSV text, as programs and spreadsheets save it.
#pragma once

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

  // `columns` must outlive the table. `item` is what errors call a row, as in "job".
  Table(std::string file, std::string_view text, std::span<const Column> columns, size_t max_rows,
        std::string_view item);

  const std::vector<Row>& rows() const { return rows_; }  // At least one.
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
  void find_header(std::string_view text);
  void check_header() const;
  void read_rows(std::string_view text, size_t max_rows, std::string_view item);
  void find_decimal_mark();

  std::string file_;
  std::span<const Column> columns_;
  Header header_;
  std::vector<Row> rows_;
  char decimal_mark_ = '.';
  size_t deciding_row_ = 0;
};

}  // namespace weir::csv
