// What all ranks of a job must have alike before its first call.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "dataplane/wire/weir/call.hpp"

namespace weir::host {

// Ranks that have different trees propose different terms. A sync merges them by the same rules, so
// its outcome equals the terms of any rank that has all trees, and such a rank need not wait for
// it.
struct Terms {
  void add_key(uint64_t key) {
    run[0] = std::max(run[0], static_cast<int32_t>(key));
    run[1] = std::max(run[1], static_cast<int32_t>(key >> 32));
  }
  // Names this run of the job at a switch that it joins later. It is secret, and never 0.
  uint64_t run_name() const {
    return uint64_t{static_cast<uint32_t>(run[1])} << 32 | static_cast<uint32_t>(run[0]) | 1;
  }

  uint32_t chunk_bytes = wire::kMaxChunkBytes;       // The least of the trees'.
  std::array<int32_t, 2> run{INT32_MIN, INT32_MIN};  // The highest of each half of their keys.
};

}  // namespace weir::host
