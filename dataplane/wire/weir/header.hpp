// The data-plane packets, in decoded form. docs/protocol.md has their layouts and their exchange.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/call.hpp"
#include "dataplane/wire/weir/tree_params.hpp"

namespace weir::wire {

using Flags = uint16_t;
inline constexpr Flags kCongested = 1 << 0;      // Some hop gave the chunk an ECN mark.
inline constexpr Flags kRetransmitted = 1 << 1;  // Some hop lost the chunk, and it was sent again.
inline constexpr Flags kLastArrival = 1 << 2;    // The receiver came last, so it waited for nobody.
inline constexpr Flags kAckRequested = 1 << 3;
// After a failover:
inline constexpr Flags kReplayed = 1 << 4;    // The payload is a result from an earlier epoch.
inline constexpr Flags kHeaderOnly = 1 << 5;  // No rank needs the chunk's payload.
// In direct packets:
inline constexpr Flags kGraceExpired = 1 << 6;     // The sender has waited for the round's grace.
inline constexpr Flags kCachesResults = 1 << 7;    // The relaying aggregator keeps its results.
inline constexpr Flags kUseCachedResult = 1 << 8;  // The receiver adds the payload that it kept.
// A contribution that its sender has sent before, and any sum or result that includes one. It tells
// a repaired loss from a packet that was only late. Version 1 lacks it.
inline constexpr Flags kRepaired = 1 << 9;
// Every byte of the payload is zero, so the packet leaves it out. Version 1 lacks it.
inline constexpr Flags kZeros = 1 << 10;
inline constexpr Flags kKnownFlags = (1 << 11) - 1;

// Sequence numbers wrap, so they compare by distance.
constexpr bool precedes(uint32_t earlier, uint32_t later) {
  return static_cast<int32_t>(earlier - later) < 0;
}

// A failover starts a higher epoch. A lane that sees one forgets its slots and starts afresh.
struct Epoch {
  uint16_t attempt = 0;
  uint8_t recovery_tree = 0;  // The label of the tree that carries the epoch's first sync.

  auto operator<=>(const Epoch&) const = default;
};

// Consecutive members. A tree numbers its ranks so that those of every subtree are consecutive.
struct Members {
  uint16_t first = 0;
  uint16_t count = 1;

  uint32_t end() const { return uint32_t{first} + count; }
  bool contains(uint16_t member) const { return member >= first && member < end(); }
  bool contains(Members part) const { return part.first >= first && part.end() <= end(); }
  bool operator==(const Members&) const = default;
};

// The worst hop that a chunk has met. All zeros when no hop has stamped it.
struct Telemetry {
  uint16_t node = 0;
  uint8_t port = 0;
  uint8_t utilisation = 0;  // Of 255.
  uint32_t queue_bytes = 0;
  uint16_t latency_us = 0;
  uint8_t marked = 0;  // The share of packets with an ECN mark, of 255.
  uint8_t stalls = 0;

  bool operator==(const Telemetry&) const = default;
};

// The worst hop is the one that delays a packet most, or else the busiest.
constexpr bool is_worse(const Telemetry& hop, const Telemetry& than) {
  if (hop.latency_us != than.latency_us) return hop.latency_us > than.latency_us;
  return than.node == 0 || hop.utilisation > than.utilisation;
}

// A packet leaves at their defaults the fields that its type does not carry.
struct Header {
  Type type = Type::kContribution;
  uint8_t version = kVersion;
  Flags flags = 0;
  uint16_t tree = 0;   // The receiving aggregator's number for this tree, or else the sender's.
  uint16_t child = 0;  // The sender going up, the receiver going down.
  uint64_t key = 0;
  uint8_t lane = 0;
  uint8_t left_out = 0;  // Chunks with no payload, just before this one: see bundle.hpp.
  Epoch epoch;
  uint32_t sequence = 0;
  // The ranks that the packet is from or for. An ACK and a direct packet name one.
  Members members;

  // From a child.
  uint32_t received = 0;  // The sender holds every result before this sequence number.
  uint32_t idle_us = 0;   // How long the sender was idle before this call.

  // From a lane.
  uint32_t completions = 0;  // How many slots the lane has closed. A poll echoes the last one seen.
  uint32_t released = 0;     // The root has released every slot before this sequence number.
  uint32_t ack_from = 0;     // An ACK covers the chunks from here to `sequence`.
  uint16_t contributors = 0;  // How many ranks' inputs a result includes.
  uint16_t window = 0;        // A Result: the ranks' window from now on, or 0 for the tree's.

  bool announce_epoch = false;      // A poll: send kNewEpoch to the ranks that are not in it yet.
  bool parent_unreachable = false;  // A NACK: the sender's parent does not answer.
  bool bypassed = false;            // A NACK: some of the polled chunks went up unsummed.

  uint64_t challenge = 0;  // A response repeats it.

  Telemetry telemetry;
  Call call;

  bool has(Flags any) const { return (flags & any) != 0; }
  bool operator==(const Header&) const = default;
};

constexpr bool goes_up(Type type) {
  return type == Type::kContribution || type == Type::kPoll || type == Type::kDirectRequest ||
         type == Type::kProbe || type == Type::kResponse;
}

// Whether it travels between one rank and the root. The aggregators between them relay it.
constexpr bool is_direct(Type type) { return type >= Type::kDirectRequest && type <= Type::kWait; }

// Whether it has a call and telemetry.
constexpr bool carries_chunk(Type type) {
  return type == Type::kContribution || type == Type::kResult ||
         (type >= Type::kDirectRequest && type <= Type::kRoundNotice);
}

// Chunks, by their distance from a header's sequence number.
class ChunkSet {
 public:
  static constexpr uint32_t kReach = kMaxWindow;

  void insert(uint32_t distance) { words_[distance / 64] |= uint64_t{1} << distance % 64; }
  bool empty() const { return words_ == decltype(words_){}; }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (uint32_t index = 0; index < words_.size(); ++index) {
      for (uint64_t word = words_[index]; word != 0; word &= word - 1) {
        visit(index * 64 + static_cast<uint32_t>(__builtin_ctzll(word)));
      }
    }
  }

 private:
  std::array<uint64_t, kReach / 64> words_{};
};

// The body of a poll, with which a child asks about chunks whose results it lacks.
struct Poll {
  uint64_t sent_at = 0;  // Any increasing value but 0, for the NACK to echo.
  ChunkSet chunks;
};

// The body of a NACK, which answers a poll or reports a gap. A kWait packet has it too.
struct Nack {
  uint64_t poll_sent_at = 0;          // 0 if no poll asked for this NACK.
  uint16_t waiting_for = kEveryRank;  // A rank that the first open chunk lacks, if any.
  uint16_t waiting_count = 0;         // How many ranks that chunk lacks.
  uint32_t results_in_flight = 0;     // Results that were sent after the child's last packet came.
  ChunkSet missing;                   // The child must send these again.
};

// In every version, a header has this length and has its key at this offset.
inline constexpr size_t kHeaderBytes = 72;
inline constexpr size_t kKeyOffset = 8;
using HeaderBytes = std::array<std::byte, kHeaderBytes>;

// Fills in a default `header`, and returns the body. None for a datagram that is not a well-formed
// data-plane packet of a version that is served.
std::optional<Bytes> decode(Bytes datagram, Header& header);

// Writes kHeaderBytes, in the header's version.
void encode(const Header& header, std::byte* to);
inline HeaderBytes encode(const Header& header) {
  HeaderBytes bytes;
  encode(header, bytes.data());
  return bytes;
}
// The bytes that follow that header. A chunk's payload is the same in every version.
Bytes encode_body(const Header& header, Bytes body);

// Where a switch on the path finds the packet's Telemetry, or 0 if it has none.
size_t telemetry_offset(const Preamble& preamble);

inline constexpr uint32_t kIpUdpBytes = 28;

// The largest chunk that an IPv4 packet of `mtu` bytes carries, or 0.
constexpr uint32_t chunk_bytes_for_mtu(uint32_t mtu) {
  constexpr uint32_t kOverhead = kIpUdpBytes + kHeaderBytes;
  if (mtu < kOverhead) return 0;
  const uint32_t bytes = mtu - kOverhead < kMaxChunkBytes ? mtu - kOverhead : kMaxChunkBytes;
  return bytes - bytes % kChunkMultiple;
}

}  // namespace weir::wire
