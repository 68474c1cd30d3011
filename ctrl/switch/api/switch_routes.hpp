#pragma once

#include <vector>

#include "ctrl/http/router.hpp"
#include "ctrl/switch/switch.hpp"

namespace weir::api {

// Everything that docs/management.md lists. The switch must outlive the routes.
std::vector<Route> switch_routes(Switch& managed);

}  // namespace weir::api
