// One call of a collective, and how it falls into chunks.
#pragma once

#include <cstdint>
#include <string>

#include "dataplane/wire/weir/types.hpp"

namespace weir::wire {

inline constexpr uint32_t kMaxRanks = 4096;
inline constexpr uint32_t kMinChunkBytes = 256;
inline constexpr uint32_t kMaxChunkBytes = 8192;
inline constexpr uint32_t kChunkMultiple = 8;  // Every element size divides it.

// The slot buffer that serves chunks of this size, whatever their type and operation.
constexpr uint32_t slot_bytes(uint32_t chunk_bytes) { return 2 * chunk_bytes; }

// Every chunk carries its whole call, so no slot can mix ranks that disagree on any part of it.
struct Call {
  uint64_t count = 0;        // Elements; for allgather and reduce_scatter, those of one rank.
  uint32_t number = 0;       // How many calls the job made before this one.
  uint32_t chunk = 0;        // Which chunk of the call a packet is about.
  uint16_t chunk_bytes = 0;  // The size of every chunk but a tensor's last.
  uint16_t root = 0;
  Collective collective = Collective::kAllreduce;
  Dtype dtype = Dtype::kF32;
  Op op = Op::kSum;
  uint8_t is_ballot : 1 = 0;     // Not the caller's: the ranks agree on something after this call.
  uint8_t is_roll_call : 1 = 0;  // It settles who takes part in this call: see quorum.hpp.
  uint8_t has_roster : 1 = 0;    // Some ranks do not, and each contribution starts by naming them.
  uint8_t reserved : 5 = 0;

  bool operator==(const Call&) const = default;
};
static_assert(sizeof(Call) == 24);

// Far above any real tensor, and low enough that no size overflows.
inline constexpr uint64_t kMaxCount = uint64_t{1} << 48;

constexpr uint64_t tensor_bytes(const Call& call) { return call.count * element_bytes(call.dtype); }

inline constexpr uint16_t kEveryRank = 0xffff;

// Every rank sends a packet for every chunk and gets one back. This says which have a payload.
struct Chunk {
  uint64_t offset = 0;  // Bytes into the tensor, or into one rank's part of it.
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
uint16_t call_chunk_bytes(Dtype dtype, Op op, uint32_t job_chunk_bytes);

// At least 1: ranks compare even a call that moves nothing.
uint64_t chunk_count(const Call& call, uint32_t world);

// Whether a call from the network can be handed to the other functions here, and fits a slot.
bool is_valid(const Call& call, uint32_t world, uint32_t job_chunk_bytes);

Chunk locate(const Call& call, uint32_t world);

// As in "allreduce(count=1000, f32, sum)".
std::string describe(const Call& call);

}  // namespace weir::wire
