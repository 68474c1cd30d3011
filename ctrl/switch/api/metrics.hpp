#pragma once

#include <string>

#include "ctrl/switch/switch.hpp"

namespace weir::api {

inline constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

// Returns all metrics in Prometheus's text format.
std::string metrics(Switch& managed);

}  // namespace weir::api
