// The daemons' log. These functions wrap spdlog, whose headers are slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace weir {

enum class LogLevel : uint8_t { kWarning, kInfo, kDebug };

// Sends the log to standard error, with a timestamp on each line.
void log_to_standard_error();
void set_log_level(LogLevel level);
// From now on, offers each such line to `take` first, on the thread that logs it. The line is
// written as usual if that returns false. An empty function ends this.
void divert_log(std::function<bool(std::string_view line)> take);

void log_debug(std::string_view line);
void log_info(std::string_view line);
void log_warning(std::string_view line);

}  // namespace weir
