// The `telemetry` keys of switch and fabric files.
#pragma once

#include "ctrl/config/reader.hpp"
#include "dataplane/telemetry/settings.hpp"

namespace weir::config {

telemetry::Settings read_telemetry(const Value& value);

}  // namespace weir::config
