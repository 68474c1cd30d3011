// Lines from standard input, until its end or until `stop_descriptor` turns readable.
#pragma once

#include <functional>
#include <string_view>

#include "ctrl/shell/parser.hpp"

namespace weir::shell {

// Returns whether it wants more.
using TakeLine = std::function<bool(std::string_view line)>;
using Complete = std::function<Completion(std::string_view line)>;

// From a pipe or file.
void read_lines(int stop_descriptor, const TakeLine& take);
// From a terminal, with the editor of DPDK's cmdline library.
void edit_lines(int stop_descriptor, const TakeLine& take, const Complete& complete);

}  // namespace weir::shell
