// Bundles: packets that carry several consecutive chunks of one call. The header names one chunk.
// `left_out` chunks with no payload come before it, and a second payload may follow its own.
#pragma once

#include <cstdint>

#include "dataplane/wire/weir/header.hpp"

namespace weir::wire {

inline constexpr uint8_t kMostLeftOut = UINT8_MAX;

inline bool may_bundle(const Header& header) {
  return header.version == kVersion && !header.call.has_quorum() &&
         (header.type == Type::kContribution || header.type == Type::kResult);
}

// An int8 chunk is half as long as its job allows, since its sums have to fit a slot. Chunks of the
// least size are too long for that.
inline uint32_t payloads_per_packet(const Call& call) {
  const bool are_halves = call.encoding == Encoding::kInt8 && call.chunk_bytes > kLeastInt8Chunk;
  return are_halves && !call.has_quorum() ? 2 : 1;
}

// Whether a packet with this body has a second payload, from the call's chunk_bytes on.
inline bool has_second_payload(const Header& header, size_t body_bytes) {
  return body_bytes > header.call.chunk_bytes && may_bundle(header) &&
         payloads_per_packet(header.call) == 2;
}

// Whether a packet with this header and body can also carry its call's next chunk, if that has the
// same flags but for kZeros. Unless the body is empty, the header stays as it is.
inline bool has_room(const Header& header, size_t body_bytes, bool next_has_payload) {
  if (body_bytes == 0) return header.left_out != kMostLeftOut && may_bundle(header);
  return next_has_payload && body_bytes == header.call.chunk_bytes &&
         has_second_payload(header, 2 * body_bytes);
}

// Whether `next` is about the chunk that is `distance` after the one that `header` names, and
// differs from it in nothing that a bundle's chunks share.
inline bool follows(const Header& header, const Header& next, uint32_t distance) {
  Call expected = header.call;
  expected.chunk += distance;
  return next.sequence == header.sequence + distance && next.call == expected &&
         ((next.flags ^ header.flags) & ~(kZeros | kAckRequested)) == 0;
}

}  // namespace weir::wire
