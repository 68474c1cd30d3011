// The `telemetry` keys of switch and fabric files.
#pragma once

#include <vector>

#include "ctrl/config/reader.hpp"
#include "ctrl/config/switch_config.hpp"

namespace weir::config {

telemetry::Settings read_telemetry(const Value& value);
std::vector<telemetry::Watch> read_watchlist(const Value& value);

// The last part of resolve().
void check_telemetry(const SwitchConfig& config);

}  // namespace weir::config
