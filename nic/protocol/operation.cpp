#include "nic/protocol/operation.hpp"

namespace weir::host {

using wire::Collective;

wire::Bytes Operation::input(uint16_t rank, uint16_t world) const {
  if (call.collective == Collective::kBroadcast && rank != call.root) return {};
  return {send, tensor_bytes(call) * (call.collective == Collective::kReduceScatter ? world : 1)};
}

wire::Bytes Operation::output(uint16_t rank, uint16_t world) const {
  if (call.collective == Collective::kReduce && rank != call.root) return {};
  return {receive, tensor_bytes(call) * (call.collective == Collective::kAllgather ? world : 1)};
}

wire::Bytes Operation::contribution(const wire::Chunk& chunk, uint16_t rank) const {
  if (chunk.bytes_from(rank) == 0) return {};
  const uint64_t part = call.collective == Collective::kReduceScatter ? chunk.destination : 0;
  return {send + part * tensor_bytes(call) + chunk.offset, chunk.bytes};
}

void Operation::deliver(const wire::Chunk& chunk, uint16_t rank, wire::Bytes result) const {
  // What this rank alone supplied does not come back.
  if (chunk.source == rank) result = contribution(chunk, rank);
  if (result.empty()) return;
  const uint64_t part = call.collective == Collective::kAllgather ? chunk.source : 0;
  std::byte* to = receive + part * tensor_bytes(call) + chunk.offset;
  if (to != result.data()) std::memcpy(to, result.data(), result.size());
}

bool overlap(wire::Bytes first, wire::Bytes second) {
  const auto a = reinterpret_cast<uintptr_t>(first.data());
  const auto b = reinterpret_cast<uintptr_t>(second.data());
  return !first.empty() && !second.empty() && a < b + second.size() && b < a + first.size();
}

}  // namespace weir::host
