// The sizes that all of a job's ranks must agree on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "nic/host/hosts.hpp"

namespace weir::host::shm {

// Raise it with any change to these sizes, the region or the pieces. Ranks that differ have no
// stage.
inline constexpr int32_t kStageVersion = 3;
inline constexpr uint32_t kMostInlineBytes = 4096;

// Tests shrink them, to meet many pieces in a short call.
struct Geometry {
  uint32_t piece_bytes = 0;
  uint32_t slots = 0;        // How many pieces may be under way.
  uint32_t input_slots = 0;  // How many of those may wait to be summed.
  // On one host, every rank sums all of an input of up to this size by itself.
  uint32_t inline_bytes = 0;
  // On several hosts, a call of up to this size is quicker without the stage.
  uint32_t direct_bytes = 0;

  // On one host the slots have to stay in the cache. On several they have to fill the link.
  static Geometry of(const Hosts& hosts) {
    constexpr uint32_t kKib = 1024;
    const uint32_t few_bytes = 32 * kKib / hosts.most_members();
    if (hosts.is_single()) {
      return {.piece_bytes = 256 * kKib,
              .slots = 4,
              .input_slots = 4,
              .inline_bytes = std::min(few_bytes, kMostInlineBytes)};
    }
    return {.piece_bytes = 512 * kKib, .slots = 12, .input_slots = 2, .direct_bytes = few_bytes};
  }
};

}  // namespace weir::host::shm
