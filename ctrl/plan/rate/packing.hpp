// Packs trees that sum only in ranks into the fabric, at rates that are given.
#pragma once

#include <optional>
#include <vector>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// Returns mixes with which all jobs fit at `rates`, if it finds any. Jobs whose ranks cannot
// aggregate keep theirs. A job's shares are multiples of 1 / (`splits` * its hosts), as a ring's
// loads are. So they can fill every link exactly, which shares found by descent never do.
std::optional<std::vector<TreeMix>> pack_trees(const Problem& problem, std::vector<TreeMix> mixes,
                                               const std::vector<double>& rates, uint32_t splits);

}  // namespace weir::plan
