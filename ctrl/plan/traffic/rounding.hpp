// GOAT's knapsack-based randomised rounding.
#pragma once

#include "ctrl/plan/traffic/relaxation.hpp"
#include "dataplane/base/random.hpp"

namespace weir::plan {

// One trial: draws each item's helpers, then evicts from each node that this overfills.
Assignment round(const Model& model, Assignment roots, const Relaxation& relaxation,
                 Random& random);

}  // namespace weir::plan
