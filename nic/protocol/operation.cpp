#include "nic/protocol/operation.hpp"

#include "dataplane/wire/weir/header.hpp"
#include "dataplane/wire/weir/quorum.hpp"
#include "nic/protocol/streaming.hpp"

namespace weir::host {
namespace {

using wire::Collective;

constexpr std::array<std::byte, wire::kMaxChunkBytes> kZeros{};
// By the end of such a result, its start would have left the cache anyway.
constexpr uint64_t kStreamFromBytes = uint64_t{8} << 20;

}  // namespace

uint16_t Operation::chunk_bytes_in(uint32_t job_chunk_bytes, uint16_t world) const {
  return wire::call_chunk_bytes(call.dtype, call.op,
                                job_chunk_bytes - (quorum ? wire::roster_bytes(world) : 0));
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

Operation::Contribution Operation::contribution(uint32_t index, const wire::Chunk& chunk,
                                                uint16_t rank) const {
  if (is_direct && call.is_roll_call == 0) return {};
  if (!holds(index)) return {input_for(chunk, rank)};
  if (holders[index] == Holders::kAll || chunk.destination == rank) return {{}, wire::kMoot};
  if (call.collective == Collective::kAllreduce)
    return {{receive + chunk.offset, chunk.bytes}, wire::kFinal};
  // A copy is the same whenever it is made, and a sum for one rank counts only once it has it.
  return {input_for(chunk, rank)};
}

void Operation::keep_copy(uint16_t rank, uint16_t world) {
  const wire::Bytes needed =
      call.collective == Collective::kAllreduce ? output(rank, world) : input(rank, world);
  copy.assign(needed.begin(), needed.end());
  send = receive = copy.data();
}

wire::Bytes Operation::input_for(const wire::Chunk& chunk, uint16_t rank) const {
  if (chunk.bytes_from(rank) == 0) return {};
  if (send == nullptr) return {kZeros.data(), chunk.bytes};
  const uint64_t part = call.collective == Collective::kReduceScatter ? chunk.destination : 0;
  return {send + part * tensor_bytes(call) + chunk.offset, chunk.bytes};
}

void Operation::deliver(uint32_t index, const wire::Chunk& chunk, uint16_t rank,
                        wire::Bytes result) {
  --lacking;
  if (!holders.empty()) holders[index] = Holders::kThisRank;
  // What this rank alone supplied does not come back.
  if (chunk.source == rank) result = input_for(chunk, rank);
  if (result.empty()) return;
  const uint64_t part = call.collective == Collective::kAllgather ? chunk.source : 0;
  std::byte* to = receive + part * tensor_bytes(call) + chunk.offset;
  if (to == result.data()) return;
  // In place, sending the chunk has just brought its lines in.
  if (tensor_bytes(call) >= kStreamFromBytes && send != receive) {
    copy_past_caches(to, result);
  } else {
    std::memcpy(to, result.data(), result.size());
  }
}

bool overlap(wire::Bytes first, wire::Bytes second) {
  const auto a = reinterpret_cast<uintptr_t>(first.data());
  const auto b = reinterpret_cast<uintptr_t>(second.data());
  return !first.empty() && !second.empty() && a < b + second.size() && b < a + first.size();
}

}  // namespace weir::host
