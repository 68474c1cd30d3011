// What a switch has done, for the end of its run.
#pragma once

#include <string>

#include "ctrl/switch/switch.hpp"

namespace weir::api {

// A table of the ports that carried anything, the jobs' totals, and the drops that are not 0.
std::string summary_text(Switch& running);
// The same with every port and counter, on one line.
std::string summary_json(Switch& running);

}  // namespace weir::api
