#include "dataplane/wire/weir/call.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/quorum.hpp"

namespace weir::wire {
namespace {

bool fits_quorum(const Call& call, uint32_t world, uint32_t job_chunk_bytes) {
  return call.collective == Collective::kAllreduce && round_bytes(world) <= job_chunk_bytes &&
         call.chunk_bytes + absent_bitmap_bytes(world) <= job_chunk_bytes;
}

uint32_t chunk_multiple(Encoding encoding) {
  return encoding == Encoding::kInt8 ? kLeastInt8Chunk : kChunkMultiple;
}

}  // namespace

uint16_t call_chunk_bytes(Dtype dtype, Op op, uint32_t job_chunk_bytes, Encoding encoding) {
  if (encoding == Encoding::kInt8) {
    // The slot has to hold an f32 for each element, so two chunks share a packet.
    return static_cast<uint16_t>(std::max(job_chunk_bytes / 2 / kLeastInt8Chunk, 1U) *
                                 kLeastInt8Chunk);
  }
  if (encoding == Encoding::kBf16) dtype = Dtype::kBf16;
  const uint32_t growth = accumulator_bytes(dtype, op) / element_bytes(dtype);
  const uint32_t bytes = std::min(job_chunk_bytes, slot_bytes(job_chunk_bytes) / growth);
  return static_cast<uint16_t>(bytes - bytes % kChunkMultiple);
}

uint64_t chunk_count(const Call& call, uint32_t world) {
  if (call.count == 0 || call.is_round() || call.is_announcement()) return 1;
  const uint64_t pieces = (payload_bytes(call) + call.chunk_bytes - 1) / call.chunk_bytes;
  return is_sharded(call.collective) ? pieces * world : pieces;
}

bool is_valid(const Call& call, uint32_t world, uint32_t job_chunk_bytes) {
  return static_cast<size_t>(call.collective) < kCollectiveNames.size() &&
         static_cast<size_t>(call.dtype) < kDtypeNames.size() &&
         static_cast<size_t>(call.op) < kOpNames.size() && can_encode(call, call.encoding) &&
         call.kind <= CallKind::kPartial && call.root < world && call.count <= kMaxCount &&
         call.chunk_bytes != 0 && call.chunk_bytes % chunk_multiple(payload_encoding(call)) == 0 &&
         call.chunk_bytes <=
             call_chunk_bytes(call.dtype, call.op, job_chunk_bytes, call.encoding) &&
         call.chunk < chunk_count(call, world) &&
         (!call.has_quorum() || fits_quorum(call, world, job_chunk_bytes));
}

Chunk locate(const Call& call, uint32_t world) {
  if (call.is_round()) return {.bytes = round_bytes(world)};
  Chunk chunk;
  uint32_t piece = call.chunk;
  uint16_t owner = call.root;
  if (is_sharded(call.collective)) {
    // Ranks take turns, so that all their links carry data at once.
    piece = call.chunk / world;
    owner = static_cast<uint16_t>(call.chunk % world);
  }
  switch (call.collective) {
    case Collective::kBroadcast:
    case Collective::kAllgather:
      chunk.source = owner;
      break;
    case Collective::kReduce:
    case Collective::kReduceScatter:
      chunk.destination = owner;
      break;
    case Collective::kAllreduce:
    case Collective::kBarrier:
      break;
  }
  chunk.offset = uint64_t{piece} * call.chunk_bytes;
  chunk.bytes = static_cast<uint32_t>(
      std::min<uint64_t>(call.chunk_bytes, payload_bytes(call) - chunk.offset));
  return chunk;
}

std::string describe(const Call& call) {
  const Collective collective = call.collective;
  if (call.kind == CallKind::kSync) return "a sync";
  if (collective == Collective::kBarrier) return "barrier()";
  std::string text = fmt::format("{}(count={}, {}", name(collective), call.count, name(call.dtype));
  if (reduces(collective)) {
    text += fmt::format(", {}", name(call.op));
  }
  if (call.encoding != Encoding::kNative) {
    text += fmt::format(", compressed as {}", name(call.encoding));
  }
  if (has_root(collective)) {
    text += fmt::format(", root={}", call.root);
  }
  return text + (call.has_quorum() ? ", with a quorum)" : ")");
}

std::string mention(const Call& call) {
  if (is_opening_call(call.number)) return "the job's start";
  return fmt::format("call {}, {},", call.number + 1, describe(call));
}

std::string describe(Call call, const QuorumParams& params) {
  if (params.ranks == 0) return describe(call);
  if (call.is_round()) call.kind = CallKind::kPlain;
  return fmt::format("{} with {}", describe(call), describe(params));
}

std::string describe(const QuorumParams& params) {
  if (params.ranks == 0) return "no quorum";
  return fmt::format("{}{} (grace {:g} ms, lag {}{})",
                     params.is_dynamic != 0 ? "a dynamic quorum of at least " : "a quorum of ",
                     params.ranks, params.grace_us / 1e3, params.max_lag,
                     params.tag != 0 ? fmt::format(", tag {}", params.tag) : "");
}

}  // namespace weir::wire
