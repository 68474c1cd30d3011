// Lines from standard input, until its end or until one of the `stops` turns readable.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ctrl/shell/parser.hpp"

namespace weir::shell {

// Returns false to stop reading.
using TakeLine = std::function<bool(std::string_view line)>;

// From a pipe or file.
void read_lines(const std::vector<int>& stops, const TakeLine& take);
// From a terminal, with the editor of DPDK's cmdline library.
void edit_lines(const std::vector<int>& stops, const TakeLine& take, const Lookup& lookup);

}  // namespace weir::shell
