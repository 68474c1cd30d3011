#include "ctrl/log/log.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace weir {

void log_to_standard_error() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("switch"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
}

void log_debug(std::string_view line) { spdlog::debug(line); }
void log_info(std::string_view line) { spdlog::info(line); }
void log_warning(std::string_view line) { spdlog::warn(line); }

}  // namespace weir
