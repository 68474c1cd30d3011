#include "ctrl/switch/log.hpp"

#include <spdlog/spdlog.h>

namespace weir::control {

void log_debug(std::string_view line) { spdlog::debug(line); }
void log_info(std::string_view line) { spdlog::info(line); }
void log_warning(std::string_view line) { spdlog::warn(line); }

}  // namespace weir::control
