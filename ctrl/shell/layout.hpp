// Text for people: tables and quantities.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "ctrl/http/json.hpp"

namespace weir::shell {

using api::Json;
using Format = std::string (*)(const Json& value);

// Joins a list with commas, and prints an empty value as "-".
std::string plain(const Json& value);
std::string as_size(const Json& bytes);
std::string as_rate(const Json& bps);
std::string as_time(const Json& seconds);
std::string as_percent(const Json& share);
std::string as_up_or_down(const Json& is_up);
// Runs are shortened, as in "0,2-7".
std::string as_ranges(const Json& numbers);

struct Column {
  std::string_view heading;
  const char* key;
  Format format = plain;
};

// A line for each object of the list, with numbers aligned on the right.
std::string table(const Json& list, std::initializer_list<Column> columns);
// "Heading: value" lines for one object, leaving out what it does not have.
std::string details(const Json& object, std::initializer_list<Column> columns);

}  // namespace weir::shell
