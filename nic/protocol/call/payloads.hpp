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

  // An encoded payload is made in `scratch`, which needs room for the chunk.
  Contribution read(uint32_t index, const wire::Chunk& chunk, std::byte* scratch) const {
    const Operation& operation = transfer_.operation;
    const bool is_direct = transfer_.role.is_direct;
    Contribution made;
    if (transfer_.replay.holds(index)) [[unlikely]] {
      const auto [elements, flags] = transfer_.replay.replay(operation, index, chunk, rank_);
      made = {elements, flags};
    } else {
      made = {operation.read(chunk, rank_), 0, !is_direct};
    }
    if (is_direct || made.payload.empty()) return made;
    if (wire::is_zeros(made.payload)) {
      prefetch_next_page(made.payload);
      return {{}, static_cast<wire::Flags>(made.flags | wire::kZeros)};
    }
    return is_encoded_ ? encode(made, chunk, scratch) : made;
  }

 private:
  Contribution encode(const Contribution& plain, const wire::Chunk& chunk, std::byte* to) const;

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
