#pragma once

#include <vector>

#include "ctrl/controller/reconciler.hpp"
#include "ctrl/http/router.hpp"

namespace weir::controller {

// The controller's API, which docs/controller.md lists. The arguments must outlive the routes.
std::vector<api::Route> controller_routes(RankServer& rank_server, const Reconciler& reconciler,
                                          Switches& switches);

}  // namespace weir::controller
