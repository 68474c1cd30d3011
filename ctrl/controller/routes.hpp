#pragma once

#include <vector>

#include "ctrl/controller/director.hpp"
#include "ctrl/http/router.hpp"

namespace weir::controller {

// The controller's API, which docs/controller.md lists. The three must outlive the routes.
std::vector<api::Route> controller_routes(Desk& desk, const Director& director, Switches& switches);

}  // namespace weir::controller
