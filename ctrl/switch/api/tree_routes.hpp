#pragma once

#include <vector>

#include "ctrl/http/router.hpp"
#include "ctrl/switch/switch.hpp"

namespace weir::api {

// Adds the routes that a controller calls. They show jobs' keys, so all are privileged.
std::vector<Route> with_tree_routes(Switch& managed, std::vector<Route> routes);

}  // namespace weir::api
