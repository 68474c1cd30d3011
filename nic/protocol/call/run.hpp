// A run's chunks in the caller's buffers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "nic/protocol/call/operation.hpp"
#include "nic/protocol/call/streaming.hpp"

namespace weir::host {

// Walks over a call's chunks, from the one that the call names.
class ChunkCursor {
 public:
  ChunkCursor(const wire::Call& first, uint16_t world)
      : call_(first),
        world_(world),
        total_(tensor_bytes(first)),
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

// Writes results. Other threads may see them once it is destroyed.
class ResultWriter {
 public:
  // A large result bypasses the cache, which could not keep it until the call ends. The exception
  // is a call in place with little in flight, since sending a chunk has just cached its lines.
  ResultWriter(const Operation& operation, uint16_t rank, uint64_t bytes_in_flight)
      : operation_(operation),
        rank_(rank),
        bypasses_caches_(tensor_bytes(operation.call) >= kLargeBytes &&
                         (operation.send != operation.receive || bytes_in_flight > kCachedBytes)) {}
  ResultWriter(const ResultWriter&) = delete;
  ResultWriter& operator=(const ResultWriter&) = delete;
  ~ResultWriter() {
    if (bypasses_caches_) fence_copies_past_caches();
  }

  // `result` has chunk.bytes_to(rank) bytes.
  void write(const wire::Chunk& chunk, wire::Bytes result) const {
    // The switch does not send back what this rank alone supplied.
    if (chunk.source == rank_) result = operation_.read(chunk, rank_);
    if (result.empty()) return;
    std::byte* const to = operation_.place_of_result(chunk);
    if (to == result.data()) return;
    if (bypasses_caches_) {
      copy_past_caches(to, result);
    } else {
      std::memcpy(to, result.data(), result.size());
    }
  }

 private:
  static constexpr uint64_t kLargeBytes = uint64_t{8} << 20;
  static constexpr uint64_t kCachedBytes = uint64_t{512} << 10;

  const Operation& operation_;
  const uint16_t rank_;
  const bool bypasses_caches_;
};

}  // namespace weir::host
