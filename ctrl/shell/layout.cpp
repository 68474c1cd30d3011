#include "ctrl/shell/layout.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <vector>

#include "dataplane/base/printable.hpp"

namespace weir::shell {
namespace {

std::string scaled(double amount, double step, const std::array<const char*, 5>& units) {
  size_t unit = 0;
  for (; amount >= step && unit + 1 < units.size(); ++unit) amount /= step;
  return fmt::format("{:.4g} {}", amount, units[unit]);
}

// In characters rather than bytes.
size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string plain(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_number()) return value.dump();
  std::string text = value.is_string() ? as_text(value.get<std::string>()) : "";
  if (value.is_array()) {
    for (const Json& item : value) text += (text.empty() ? "" : ",") + plain(item);
  }
  return text.empty() ? "-" : text;
}

std::string as_size(const Json& bytes) {
  return scaled(bytes.get<double>(), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string as_rate(const Json& bps) {
  if (bps == 0) return "-";
  return scaled(bps.get<double>(), 1000, {"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"});
}

std::string as_time(const Json& seconds) {
  const auto whole = seconds.get<int64_t>();
  if (seconds > 0 && seconds < 1) return fmt::format("{:.1f} ms", 1e3 * seconds.get<double>());
  if (whole < 120) return fmt::format("{:.1f} s", seconds.get<double>());
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string as_percent(const Json& share) {
  return fmt::format("{:.1f}%", 100 * share.get<double>());
}

std::string as_up_or_down(const Json& is_up) { return is_up.get<bool>() ? "up" : "down"; }

std::string as_ranges(const Json& numbers) {
  Json runs = Json::array();
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last].get<int>() + 1) ++last;
    runs.push_back(plain(numbers[first]) + (last > first ? "-" + plain(numbers[last]) : ""));
  }
  return plain(runs);
}

std::string table(const Json& list, std::initializer_list<Column> columns) {
  std::vector<std::string> lines(list.size() + 1);
  for (const Column& column : columns) {
    std::vector<std::string> cells = {std::string(column.heading)};
    for (const Json& row : list) cells.push_back(column.format(row.at(column.key)));
    const size_t width = width_of(std::ranges::max(cells, {}, width_of));
    const bool is_number = !list.empty() && list[0].at(column.key).is_number();
    for (size_t line = 0; line < lines.size(); ++line) {
      const std::string padding(width - width_of(cells[line]), ' ');
      lines[line] += (is_number ? padding + cells[line] : cells[line] + padding) + "  ";
    }
  }
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  return text;
}

std::string details(const Json& object, std::initializer_list<Column> columns) {
  std::string text;
  for (const Column& column : columns) {
    const std::string value = column.format(object.at(column.key));
    if (value != "-") text += fmt::format("{}: {}\n", column.heading, value);
  }
  return text;
}

}  // namespace weir::shell
