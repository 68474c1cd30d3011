// A call as its caller makes it, and where its chunks lie in the caller's buffers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/call.hpp"
#include "dataplane/wire/weir/zeros.hpp"

namespace weir::host {

struct QuorumCall;

struct Operation {
  wire::Call call;
  const std::byte* send = nullptr;  // In a call with a quorum, null stands for zeros.
  std::byte* receive = nullptr;
  std::shared_ptr<QuorumCall> quorum;  // Only in a call that may go on without some ranks.
  // The call's data goes another way. The trees carry one chunk of wire::kChunkMultiple zeros, so
  // that they still compare, count and time the ranks' calls. `receive` has room for that chunk.
  bool is_announcement = false;
  Duration timeout{};     // Zero stands for the job's.
  bool is_proxy = false;  // Its caller is late, so it has the timeout of the caller's last call.
  bool ends_with_barrier = false;  // It finishes only once the ranks have agreed on shares.

  uint16_t chunk_bytes_in(uint32_t job_chunk_bytes, uint16_t world) const;

  // The parts of the caller's buffers that this rank reads and writes. Either may be empty.
  wire::Bytes input(uint16_t rank, uint16_t world) const;
  wire::Bytes output(uint16_t rank, uint16_t world) const;

  // These two give a chunk's elements as the buffers have them, whatever the payload's encoding.
  wire::Bytes read(const wire::Chunk& chunk, uint16_t rank) const {
    if (chunk.bytes_from(rank) == 0) return {};
    const auto [offset, bytes] = in_buffers(chunk);
    if (send == nullptr) return wire::zeros(bytes);
    if (call.collective != wire::Collective::kReduceScatter) return {send + offset, bytes};
    return {send + chunk.destination * tensor_bytes(call) + offset, bytes};
  }
  std::span<std::byte> place_of_result(const wire::Chunk& chunk) const {
    const auto [offset, bytes] = in_buffers(chunk);
    if (call.collective != wire::Collective::kAllgather) return {receive + offset, bytes};
    return {receive + chunk.source * tensor_bytes(call) + offset, bytes};
  }

  // Where a chunk's elements lie in one rank's tensor.
  struct Extent {
    uint64_t offset;
    uint64_t bytes;
  };
  Extent in_buffers(const wire::Chunk& chunk) const {
    const bool is_native = payload_encoding(call) == wire::Encoding::kNative;
    return is_native ? Extent{chunk.offset, chunk.bytes} : decoded_extent(chunk);
  }
  Extent decoded_extent(const wire::Chunk& chunk) const;
};

// The payload of all of a call's chunks.
inline uint64_t total_bytes(const wire::Call& call, uint16_t world) {
  if (call.is_announcement()) return wire::kChunkMultiple;
  return payload_bytes(call) * (is_sharded(call.collective) ? world : 1);
}

bool overlap(wire::Bytes first, wire::Bytes second);

}  // namespace weir::host
