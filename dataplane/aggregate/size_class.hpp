// How slot memory is divided. It comes in blocks, each of which holds one slot buffer of the
// switch's largest chunk, or several of a tree with smaller chunks.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/wire/weir/call.hpp"

namespace weir::aggregate {

struct SizeClass {
  // Each buffer also needs a header, so there are no smaller ones unless a whole block is smaller.
  static constexpr uint32_t kLeastBytes = 2048;

  constexpr SizeClass(uint32_t chunk_bytes, uint32_t max_chunk_bytes)
      : buffers_per_block(std::max(wire::slot_bytes(max_chunk_bytes) /
                                       std::max(wire::slot_bytes(chunk_bytes), kLeastBytes),
                                   1U)),
        buffer_bytes(wire::slot_bytes(max_chunk_bytes) / buffers_per_block) {}

  uint32_t buffers_per_block;
  uint32_t buffer_bytes;  // What a tree is charged for each.
};

}  // namespace weir::aggregate
