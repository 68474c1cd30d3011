// The chunks of a run.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/wire/weir/call.hpp"

namespace weir::host {

// Walks over a call's chunks, from the one that the call names.
class ChunkCursor {
 public:
  ChunkCursor(const wire::Call& first, uint16_t world)
      : call_(first),
        world_(world),
        total_(payload_bytes(first)),
        chunk_(wire::locate(first, world)) {}

  uint32_t index() const { return call_.chunk; }
  const wire::Chunk& chunk() const { return chunk_; }

  // Past the call's last chunk, chunk() has no meaning.
  void advance() {
    ++call_.chunk;
    if (is_sharded(call_.collective)) {
      chunk_ = wire::locate(call_, world_);
      return;
    }
    chunk_.offset += call_.chunk_bytes;
    chunk_.bytes =
        static_cast<uint32_t>(std::min<uint64_t>(call_.chunk_bytes, total_ - chunk_.offset));
  }

 private:
  wire::Call call_;
  uint16_t world_;
  uint64_t total_;
  wire::Chunk chunk_;
};

}  // namespace weir::host
