// The counters that a switch prints when it stops.
#pragma once

#include <string>

#include "ctrl/switch/switch.hpp"

namespace weir::api {

// Returns a table of the ports that carried traffic, the job totals, and the non-zero drops.
std::string summary_text(Switch& running);
// Returns every port and counter, as one line of JSON.
std::string summary_json(Switch& running);

}  // namespace weir::api
