#pragma once

#include "ctrl/plan/traffic/assignment.hpp"

namespace weir::plan {

// Gives each item a root with room for it, and no helpers. Throws Error if it finds no way.
Assignment place_roots(const Model& model);

}  // namespace weir::plan
