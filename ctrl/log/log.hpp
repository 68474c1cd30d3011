// Log lines of the daemons. They go to spdlog's default logger, whose headers are slow to compile.
#pragma once

#include <string_view>

namespace weir {

// In place of spdlog's standard output, and with the time.
void log_to_standard_error();

void log_debug(std::string_view line);
void log_info(std::string_view line);
void log_warning(std::string_view line);

}  // namespace weir
