// A call in flight, and where its chunks lie in the caller's buffers.
#pragma once

#include <cstdint>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/call.hpp"

namespace weir::host {

struct Operation {
  wire::Call call;
  const std::byte* send = nullptr;
  std::byte* receive = nullptr;
  uint64_t chunks_left = 0;

  // The parts of the caller's buffers that this rank reads and writes. Either may be empty.
  wire::Bytes input(uint16_t rank, uint16_t world) const;
  wire::Bytes output(uint16_t rank, uint16_t world) const;

  wire::Bytes contribution(const wire::Chunk& chunk, uint16_t rank) const;
  // `result` has chunk.bytes_to(rank) bytes.
  void deliver(const wire::Chunk& chunk, uint16_t rank, wire::Bytes result) const;
};

bool overlap(wire::Bytes first, wire::Bytes second);

}  // namespace weir::host
