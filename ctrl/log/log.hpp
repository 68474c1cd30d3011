// The daemons' log. These functions wrap spdlog, whose headers are slow to compile.
#pragma once

#include <string_view>

namespace weir {

// Sends the log to standard error, with a timestamp on each line.
void log_to_standard_error();

void log_debug(std::string_view line);
void log_info(std::string_view line);
void log_warning(std::string_view line);

}  // namespace weir
