// How a job's size slows what its ranks repeat.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/time.hpp"

namespace weir::host {

// A switch gets a poll or a control message from every rank, so the ranks of a large job repeat
// theirs less often. The limit keeps a joining rank from seeming to be a dead run's.
constexpr Duration crowd_interval(uint16_t world) {
  return std::chrono::milliseconds(std::min<uint16_t>(world, 200));
}

}  // namespace weir::host
