// A call in flight, and where its chunks lie in the caller's buffers.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/call.hpp"

namespace weir::host {

struct QuorumCall;

struct Operation {
  // Who is known to hold a chunk's result.
  enum class Holders : uint8_t { kNotThisRank, kThisRank, kAll };

  struct Contribution {
    wire::Bytes payload;
    uint8_t flags = 0;
  };

  wire::Call call;
  const std::byte* send = nullptr;  // In a quorum call, null stands for zeros.
  std::byte* receive = nullptr;
  uint64_t chunks_left = 0;  // With no result in this epoch.
  uint64_t lacking = 0;      // With none at all.

  // Only in a job that can fail over.
  bool closes = false;           // A ballot follows it.
  std::vector<Holders> holders;  // By chunk.
  std::vector<std::byte> copy;   // In place of the caller's buffers, once it has finished.

  // Only in a call that may go on without some ranks, and in its roll.
  std::shared_ptr<QuorumCall> quorum;
  wire::Bytes roster;      // It goes before each payload.
  bool is_direct = false;  // The rank only asks the root for the results.
  uint8_t result_flags = 0;
  Time impatient_at = kNever;

  uint16_t chunk_bytes_in(uint32_t job_chunk_bytes, uint16_t world) const;

  // The parts of the caller's buffers that this rank reads and writes. Either may be empty.
  wire::Bytes input(uint16_t rank, uint16_t world) const;
  wire::Bytes output(uint16_t rank, uint16_t world) const;

  Contribution contribution(uint32_t index, const wire::Chunk& chunk, uint16_t rank) const;
  bool holds(uint32_t index) const {
    return !holders.empty() && holders[index] != Holders::kNotThisRank;
  }
  // For a chunk that it does not hold. `result` has chunk.bytes_to(rank) bytes.
  void deliver(uint32_t index, const wire::Chunk& chunk, uint16_t rank, wire::Bytes result);
  // Lets go of the caller's buffers, but can still contribute.
  void keep_copy(uint16_t rank, uint16_t world);

  wire::Bytes input_for(const wire::Chunk& chunk, uint16_t rank) const;
};

bool overlap(wire::Bytes first, wire::Bytes second);

}  // namespace weir::host
