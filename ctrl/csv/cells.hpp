// The cells of CSV text, and the numbers in them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weir::csv {

class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  // The next row's cells, unquoted and trimmed. False at the end of the text.
  bool next(std::vector<std::string>& cells);
  size_t row() const { return row_; }  // The last row's number, from 1.
  bool ends_in_quotes() const { return is_quoted_; }

 private:
  std::string_view rest_;
  char separator_;
  size_t row_ = 0;
  bool is_quoted_ = false;
};

// Parses a finite number with this decimal mark. The other mark, a space or an apostrophe may
// separate thousands.
std::optional<double> parse_number(std::string_view cell, char decimal_mark);

}  // namespace weir::csv
