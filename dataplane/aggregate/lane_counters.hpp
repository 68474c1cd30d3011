// What a lane counts. Its core writes, and any thread reads.
#pragma once

#include "dataplane/aggregate/counter.hpp"

namespace weir::aggregate {

struct LaneCounters {
  Counter bytes_in;
  Counter opened;
  Counter closed;
  Counter released;
  Counter bypassed;  // Slots that summed nothing, and left that to the parent.
  Counter results_resent;
  Counter chunks_requested;
};

}  // namespace weir::aggregate
