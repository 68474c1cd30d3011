// The whole assignment as one integer program.
#pragma once

#include "ctrl/plan/traffic/assignment.hpp"

namespace weir::plan {

// The least traffic in bytes that any assignment can have, by the program's relaxation; or 0 if
// that is too large to solve in a moment.
double relaxed_bound(const Model& model);
// Improves on `best` until the time limit, and returns the bound that it has proved, or 0.
double place_exactly(const Model& model, Assignment& best);

}  // namespace weir::plan
