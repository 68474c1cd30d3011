// Column generation: the pool's prices show which new trees would help, until none does.
#pragma once

#include "ctrl/plan/rate/pool.hpp"

namespace weir::plan {

// First for the floor, then for the total. The fast method stops after a fixed amount of work, and
// the exact method at its time limit. Where it finds the cheapest trees of all, `bounds` learns.
void grow(const Problem& problem, Pool& pool, RateBounds& bounds, Method method);

}  // namespace weir::plan
