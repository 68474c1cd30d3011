// What a reduction of floats must give: exactly along a known tree, or nearly along any.
#pragma once

#include <vector>

#include "dataplane/wire/weir/call.hpp"
#include "tests/dataplane/reduce/reference.hpp"
#include "tests/sim/layout.hpp"

namespace weir::sim {

using Tensor = std::vector<reduce::reference::Bits>;

// Both take each rank's input, and allow for the call's compression.
Tensor reduce_along(const Branch& tree, const wire::Call& call, const std::vector<Tensor>& inputs);
// How far each element of a sum or mean may be from the uncompressed reference's.
std::vector<double> tolerances_for(const wire::Call& call, const std::vector<Tensor>& inputs);

}  // namespace weir::sim
