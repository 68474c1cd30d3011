// The live page, whose files are built into the program.
#pragma once

#include <vector>

#include "ctrl/http/router.hpp"

namespace weir::api {

// Adds routes for the page's files, which hold no data and so need no token.
std::vector<Route> with_page(std::vector<Route> routes);

}  // namespace weir::api
