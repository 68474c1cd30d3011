// Which tree carries which chunks of a call.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/wire/weir/plan.hpp"
#include "nic/protocol/balance/balancer.hpp"

namespace weir::host {

struct ChunkRange {
  size_t tree = 0;
  uint32_t first_chunk = 0;
  uint32_t end_chunk = 0;
};

// The first range starts with chunk 0 and is the lead tree's, whatever the call, so ranks that
// disagree on a call always meet in one slot.
void split(const wire::Call& call, uint32_t chunks, const Balancer& balancer,
           std::span<const wire::RankPlan::Part> parts, std::vector<ChunkRange>& ranges);

}  // namespace weir::host
