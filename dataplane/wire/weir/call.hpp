// One call of a collective, and how it is cut into chunks.
#pragma once

#include <cstdint>
#include <string>

#include "dataplane/wire/weir/types.hpp"

namespace weir::wire {

inline constexpr uint32_t kMaxRanks = 4096;
inline constexpr uint32_t kMinChunkBytes = 256;
inline constexpr uint32_t kMaxChunkBytes = 8192;
inline constexpr uint32_t kChunkMultiple = 8;  // Every element size divides it.
// Four blocks are the fewest that fill a multiple of that. Longer int8 chunks are multiples of it.
inline constexpr uint32_t kLeastInt8Chunk = 4 * kBlockBytes;

// The slot buffer that serves chunks of this size, whatever their type and operation.
constexpr uint32_t slot_bytes(uint32_t chunk_bytes) { return 2 * chunk_bytes; }

enum class CallKind : uint8_t {
  kPlain,    // A caller's collective, in which every rank takes part.
  kSync,     // An allreduce in which the ranks agree on shares and plans after the numbered call.
  kRound,    // Decides which ranks take part in the numbered call: see quorum.hpp.
  kPartial,  // An allreduce without some ranks. Each contribution starts with their bitmap.
};

// Every chunk carries its whole call, so no slot can mix ranks that disagree on any part of it.
struct Call {
  uint64_t count = 0;        // Elements; for allgather and reduce_scatter, those of one rank.
  uint32_t number = 0;       // How many calls the job made before this one.
  uint32_t chunk = 0;        // Which chunk of the call a packet is about.
  uint16_t chunk_bytes = 0;  // The payload of every chunk but a tensor's last.
  uint16_t root = 0;
  Collective collective = Collective::kAllreduce;
  Dtype dtype = Dtype::kF32;  // Of the caller's buffers.
  Op op = Op::kSum;
  Encoding encoding = Encoding::kNative;
  CallKind kind = CallKind::kPlain;

  bool is_round() const { return kind == CallKind::kRound; }
  bool is_partial() const { return kind == CallKind::kPartial; }
  bool has_quorum() const { return is_round() || is_partial(); }
  // Chunks of the least size mark a call in which the ranks only compare their calls.
  bool is_announcement() const { return chunk_bytes == kChunkMultiple; }
  bool operator==(const Call&) const = default;
};

// Only sums and averages of floats can be compressed.
constexpr bool can_encode(const Call& call, Encoding encoding) {
  return encoding == Encoding::kNative ||
         (can_encode(call.dtype, encoding) && reduces(call.collective) && call.op <= Op::kAvg);
}

// A round and an announcement name their call's encoding, and carry none of its elements.
inline Encoding payload_encoding(const Call& call) {
  return call.is_round() || call.is_announcement() ? Encoding::kNative : call.encoding;
}

// The type of a payload's elements, unless they are in int8 blocks.
inline Dtype payload_dtype(const Call& call) {
  return payload_encoding(call) == Encoding::kBf16 ? Dtype::kBf16 : call.dtype;
}

// No call of more elements has fewer than 2^32 chunks.
inline constexpr uint64_t kMaxCount = uint64_t{1} << 45;

constexpr uint64_t tensor_bytes(const Call& call) { return call.count * element_bytes(call.dtype); }
// The same on the wire.
inline uint64_t payload_bytes(const Call& call) {
  return encoded_bytes(call.dtype, payload_encoding(call), call.count);
}

// How many bytes of a caller's buffer so many bytes of payload stand for, in whole blocks.
inline uint64_t decoded_bytes(const Call& call, uint64_t bytes) {
  const Encoding encoding = payload_encoding(call);
  if (encoding == Encoding::kNative) return bytes;
  const uint64_t count =
      encoding == Encoding::kBf16 ? bytes / 2 : bytes / kBlockBytes * kBlockElements;
  return count * element_bytes(call.dtype);
}
inline uint32_t chunk_span(const Call& call) {
  return static_cast<uint32_t>(decoded_bytes(call, call.chunk_bytes));
}
inline constexpr uint32_t kMaxChunkSpan = slot_bytes(kMaxChunkBytes);

inline constexpr uint16_t kEveryRank = 0xffff;

// Every rank sends a packet for every chunk and gets one back. This says which have a payload.
struct Chunk {
  uint64_t offset = 0;  // Bytes into the payloads of the tensor, or of one rank's part.
  uint32_t bytes = 0;
  uint16_t source = kEveryRank;
  uint16_t destination = kEveryRank;

  bool is_reduced() const { return source == kEveryRank; }
  uint32_t bytes_from(uint16_t rank) const { return is_reduced() || source == rank ? bytes : 0; }
  uint32_t bytes_to(uint16_t rank) const {
    return source != rank && (destination == kEveryRank || destination == rank) ? bytes : 0;
  }
};

// The chunk size for a call in a job whose chunks may be `job_chunk_bytes` long.
uint16_t call_chunk_bytes(Dtype dtype, Op op, uint32_t job_chunk_bytes,
                          Encoding encoding = Encoding::kNative);

// At least 1, so that ranks compare even a call that moves nothing.
uint64_t chunk_count(const Call& call, uint32_t world);

// Whether a call from the network can be handed to the other functions here, and fits a slot.
bool is_valid(const Call& call, uint32_t world, uint32_t job_chunk_bytes);

Chunk locate(const Call& call, uint32_t world);

// As in "allreduce(count=1000, f32, sum)".
std::string describe(const Call& call);

// The calls that the library makes to start a job are numbered up to 0, which is the user's first.
inline constexpr uint32_t kMostOpeningCalls = 16;
constexpr bool is_opening_call(uint32_t number) { return number >= 0U - kMostOpeningCalls; }

// As in "call 3, barrier(),", to begin a sentence.
std::string mention(const Call& call);

}  // namespace weir::wire
