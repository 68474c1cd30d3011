// Between a caller's buffers and the payloads of packets: compression, and chunks of zeros.
#pragma once

#include <cstdint>
#include <cstring>

#include "dataplane/wire/weir/header.hpp"
#include "nic/protocol/call/streaming.hpp"
#include "nic/protocol/call/transfer.hpp"

namespace weir::host {

// What a rank sends for the chunks of one call.
class ContributionReader {
 public:
  struct Contribution {
    wire::Bytes payload;
    wire::Flags flags = 0;
    bool is_input = false;  // See Packet.
  };

  ContributionReader(const Transfer& transfer, uint16_t rank)
      : transfer_(transfer),
        rank_(rank),
        is_encoded_(payload_encoding(transfer.call()) != wire::Encoding::kNative) {}

  // An encoded payload is made in `scratch`, which needs room for the chunk. The parts stay in
  // registers: a struct that is stored in words and copied as a vector stalls the core.
  [[gnu::always_inline]] Contribution read(uint32_t index, const wire::Chunk& chunk,
                                           std::byte* scratch) const {
    const Operation& operation = transfer_.operation;
    const bool is_held = transfer_.replay.holds(index);
    wire::Bytes elements;
    wire::Flags flags = 0;
    if (is_held) [[unlikely]] {
      const auto replayed = transfer_.replay.replay(operation, index, chunk, rank_);
      elements = replayed.elements;
      flags = replayed.flags;
    } else {
      elements = operation.read(chunk, rank_);
    }
    if (transfer_.role.is_direct) return {elements, flags};
    prefetch_later_chunk(elements);
    if (wire::is_zeros(elements)) {
      prefetch_next_page(elements);
      return {{}, static_cast<wire::Flags>(flags | wire::kZeros)};
    }
    if (!is_encoded_ || elements.empty()) return {elements, flags, !is_held};
    encode(elements, flags, chunk, scratch);
    return {{scratch, chunk.bytes}, flags};
  }

 private:
  void encode(wire::Bytes plain, wire::Flags flags, const wire::Chunk& chunk, std::byte* to) const;

  const Transfer& transfer_;
  const uint16_t rank_;
  const bool is_encoded_;
};

// Writes results. Other threads may see them once it is destroyed.
class ResultWriter {
 public:
  // A large result bypasses the cache, which could not keep it until the call ends. The exception
  // is a call in place with little in flight, since sending a chunk has just cached its lines.
  ResultWriter(const Operation& operation, uint16_t rank, uint64_t bytes_in_flight)
      : operation_(operation),
        rank_(rank),
        is_encoded_(payload_encoding(operation.call) != wire::Encoding::kNative),
        is_in_place_(operation.send == operation.receive),
        bypasses_caches_(tensor_bytes(operation.call) >= kLargeBytes &&
                         (!is_in_place_ || bytes_in_flight > kCachedBytes)) {}
  ResultWriter(const ResultWriter&) = delete;
  ResultWriter& operator=(const ResultWriter&) = delete;
  ~ResultWriter() {
    if (bypasses_caches_) fence_copies_past_caches();
  }

  // `result` has chunk.bytes_to(rank) bytes, or none if they are zeros.
  void write(const wire::Chunk& chunk, wire::Bytes result) const {
    // The switch does not send back what this rank alone supplied.
    const bool is_own = chunk.source == rank_;
    if (!is_own && chunk.bytes_to(rank_) == 0) return;
    const std::span to = operation_.place_of_result(chunk);
    if (is_own) {
      copy(to.data(), operation_.read(chunk, rank_));
    } else if (result.empty()) {
      // In place they are mostly there already, and still in cache.
      if (!is_in_place_ || !wire::is_zeros(to)) copy(to.data(), wire::zeros(to.size()));
    } else if (is_encoded_) {
      decode(to, result);
    } else {
      copy(to.data(), result);
    }
  }

 private:
  static constexpr uint64_t kLargeBytes = uint64_t{8} << 20;
  static constexpr uint64_t kCachedBytes = uint64_t{512} << 10;

  void copy(std::byte* to, wire::Bytes from) const {
    if (to == from.data() || from.empty()) return;
    if (bypasses_caches_) {
      copy_past_caches(to, from);
    } else {
      std::memcpy(to, from.data(), from.size());
    }
  }
  void decode(std::span<std::byte> to, wire::Bytes payload) const;

  const Operation& operation_;
  const uint16_t rank_;
  const bool is_encoded_;
  const bool is_in_place_;
  const bool bypasses_caches_;
};

}  // namespace weir::host
