// Column generation: the pool's prices show which new trees would help, until none does.
#pragma once

#include "ctrl/plan/rate/pool.hpp"

namespace weir::plan {

// Adds trees for the floor first, and then for the total. The fast method stops after a fixed
// amount of work, and the exact method at its time limit. Exact pricing rounds tighten `bounds`.
void generate_columns(const Problem& problem, Pool& pool, RateBounds& bounds, Method method);

}  // namespace weir::plan
