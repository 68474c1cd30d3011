#include "nic/protocol/call/operation.hpp"

#include "dataplane/wire/weir/quorum.hpp"

namespace weir::host {

using wire::Collective;

uint16_t Operation::chunk_bytes_in(uint32_t job_chunk_bytes, uint16_t world) const {
  if (is_announcement) return wire::kChunkMultiple;
  // An int8 chunk fills at most about half of a packet, which leaves room for the bitmap.
  const bool makes_room = quorum && call.encoding != wire::Encoding::kInt8;
  const uint32_t room = job_chunk_bytes - (makes_room ? wire::absent_bitmap_bytes(world) : 0);
  return wire::call_chunk_bytes(call.dtype, call.op, room, call.encoding);
}

wire::Bytes Operation::input(uint16_t rank, uint16_t world) const {
  if (is_announcement || (quorum && send == nullptr) ||
      (call.collective == Collective::kBroadcast && rank != call.root))
    return {};
  return {send, tensor_bytes(call) * (call.collective == Collective::kReduceScatter ? world : 1)};
}

wire::Bytes Operation::output(uint16_t rank, uint16_t world) const {
  if (is_announcement || (call.collective == Collective::kReduce && rank != call.root)) return {};
  return {receive, tensor_bytes(call) * (call.collective == Collective::kAllgather ? world : 1)};
}

Operation::Extent Operation::decoded_extent(const wire::Chunk& chunk) const {
  const uint64_t offset = decoded_bytes(call, chunk.offset);
  return {offset, std::min(decoded_bytes(call, chunk.bytes), tensor_bytes(call) - offset)};
}

bool overlap(wire::Bytes first, wire::Bytes second) {
  const auto a = reinterpret_cast<uintptr_t>(first.data());
  const auto b = reinterpret_cast<uintptr_t>(second.data());
  return !first.empty() && !second.empty() && a < b + second.size() && b < a + first.size();
}

}  // namespace weir::host
