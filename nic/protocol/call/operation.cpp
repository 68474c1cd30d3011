#include "nic/protocol/call/operation.hpp"

#include <array>

#include "dataplane/wire/weir/quorum.hpp"
#include "nic/protocol/call/streaming.hpp"

namespace weir::host {
namespace {

using wire::Collective;

constexpr std::array<std::byte, wire::kMaxChunkBytes> kZeros{};
// A result of this size bypasses the cache, which could not keep it until the call ends.
constexpr uint64_t kStreamFromBytes = uint64_t{8} << 20;

// An in-place call uses ordinary stores, since sending the chunk has just cached its lines.
bool bypasses_caches(const Operation& operation) {
  return operation.send != operation.receive && tensor_bytes(operation.call) >= kStreamFromBytes;
}

}  // namespace

uint16_t Operation::chunk_bytes_in(uint32_t job_chunk_bytes, uint16_t world) const {
  return wire::call_chunk_bytes(payload_dtype(call), call.op,
                                job_chunk_bytes - (quorum ? wire::absent_bitmap_bytes(world) : 0));
}

wire::Bytes Operation::input(uint16_t rank, uint16_t world) const {
  if ((quorum && send == nullptr) ||
      (call.collective == Collective::kBroadcast && rank != call.root))
    return {};
  return {send, tensor_bytes(call) * (call.collective == Collective::kReduceScatter ? world : 1)};
}

wire::Bytes Operation::output(uint16_t rank, uint16_t world) const {
  if (call.collective == Collective::kReduce && rank != call.root) return {};
  return {receive, tensor_bytes(call) * (call.collective == Collective::kAllgather ? world : 1)};
}

wire::Bytes Operation::read(const wire::Chunk& chunk, uint16_t rank) const {
  if (chunk.bytes_from(rank) == 0) return {};
  if (send == nullptr) return {kZeros.data(), chunk.bytes};
  const uint64_t part = call.collective == Collective::kReduceScatter ? chunk.destination : 0;
  return {send + part * tensor_bytes(call) + chunk.offset, chunk.bytes};
}

void Operation::write(const wire::Chunk& chunk, uint16_t rank, wire::Bytes result) const {
  // The switch does not send back what this rank alone supplied.
  if (chunk.source == rank) result = read(chunk, rank);
  if (result.empty()) return;
  const uint64_t part = call.collective == Collective::kAllgather ? chunk.source : 0;
  std::byte* to = receive + part * tensor_bytes(call) + chunk.offset;
  if (to == result.data()) return;
  if (bypasses_caches(*this)) {
    copy_past_caches(to, result);
  } else {
    std::memcpy(to, result.data(), result.size());
  }
}

void Operation::end_writes() const {
  if (bypasses_caches(*this)) fence_copies_past_caches();
}

bool overlap(wire::Bytes first, wire::Bytes second) {
  const auto a = reinterpret_cast<uintptr_t>(first.data());
  const auto b = reinterpret_cast<uintptr_t>(second.data());
  return !first.empty() && !second.empty() && a < b + second.size() && b < a + first.size();
}

}  // namespace weir::host
