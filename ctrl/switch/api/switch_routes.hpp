#pragma once

#include <vector>

#include "ctrl/http/router.hpp"
#include "ctrl/switch/switch.hpp"

namespace weir::api {

// Returns the routes that docs/management.md lists. The switch must outlive them.
std::vector<Route> switch_routes(Switch& managed);

}  // namespace weir::api
