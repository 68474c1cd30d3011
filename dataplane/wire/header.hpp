// The header of the packets that lanes handle. docs/protocol.md describes the exchange.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/wire/call.hpp"

namespace weir::wire {

inline constexpr uint8_t kMagic = 'W';
inline constexpr uint8_t kVersion = 1;

inline constexpr uint32_t kMaxLanes = 64;
inline constexpr uint32_t kMaxWindow = 1024;

enum class Type : uint8_t {
  // Between a child and a lane. These start with a Header.
  kContribution = 1,
  kResult = 2,
  kQuery = 3,
  kReport = 4,
  // Between a rank and the control plane: see control.hpp.
  kWrongVersion = 16,  // The same in every version.
  kJoin = 17,
  kPending = 18,
  kAdmit = 19,
  kHeartbeat = 20,
  kStatus = 21,
  kAbort = 22,
  kEcho = 23,
  kEchoReply = 24,
};

constexpr bool is_control(Type type) { return type >= Type::kWrongVersion; }

// Every packet of every version starts with these four bytes.
struct Preamble {
  uint8_t magic = kMagic;
  uint8_t version = kVersion;
  Type type{};
  uint8_t flags = 0;
};

// Flags of a result.
inline constexpr uint8_t kCounted = 1;    // The receiver's contribution is in it.
inline constexpr uint8_t kCongested = 2;  // A contribution to it arrived with an ECN mark.
inline constexpr uint8_t kResent = 4;     // It answers a query.
inline constexpr uint8_t kClosedIt = 8;   // The receiver contributed last, so it waited for nobody.

// The worst hop that a chunk has met. All zeros when no hop has stamped it.
struct Telemetry {
  uint16_t node = 0;
  uint8_t port = 0;
  uint8_t utilisation = 0;  // Of 255.
  uint32_t queue_bytes = 0;
  uint16_t latency_us = 0;
  uint8_t marked = 0;  // The share of packets with an ECN mark, of 255.
  uint8_t stalls = 0;
};

struct Header {
  Preamble preamble;
  uint16_t tree = 0;   // The aggregator's number for this tree of this job.
  uint16_t child = 0;  // The sender going up, the receiver going down.
  uint64_t key = 0;    // Random: both the job's secret and its incarnation.
  uint16_t lane = 0;
  uint16_t epoch = 0;
  uint32_t sequence = 0;
  // In a contribution, the sender holds every result before this sequence number.
  // Otherwise it is the lane's count of closed slots: current going down, last seen in a query.
  uint32_t progress = 0;
  uint32_t members = 0;       // Which of the sender's children a partial sum holds; 0 for all.
  uint16_t contributors = 0;  // How many ranks the payload stands for.
  uint16_t share = 0;         // This tree's part of the call, of 65535.
  Telemetry telemetry;
  Call call;
};
static_assert(sizeof(Header) == 72);

// Sequence numbers wrap, so they compare by distance.
constexpr bool precedes(uint32_t earlier, uint32_t later) {
  return static_cast<int32_t>(earlier - later) < 0;
}

// Chunks by their distance from a header's sequence number.
class ChunkSet {
 public:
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
  std::array<uint64_t, kMaxWindow / 64> words_{};
};

// A child asks what became of chunks whose results it lacks.
struct Query {
  uint64_t sent_at = 0;  // The child's clock, for the report to echo.
  ChunkSet chunks;
};

// A lane answers a query, or tells a child unasked that it skipped chunks.
struct Report {
  uint64_t query_sent_at = 0;         // 0 if unasked.
  uint16_t waiting_for = kEveryRank;  // A child that the first open chunk lacks, if any.
  uint16_t waiting_count = 0;         // How many children it lacks.
  uint32_t closed_count = 0;          // How many results may still be on their way.
  ChunkSet missing;                   // The child is to send these again.
};

inline constexpr uint32_t kIpUdpBytes = 28;

// The largest chunk that an IPv4 packet of `mtu` bytes carries, or 0.
constexpr uint32_t chunk_bytes_for_mtu(uint32_t mtu) {
  constexpr uint32_t kOverhead = kIpUdpBytes + sizeof(Header);
  if (mtu < kOverhead) return 0;
  const uint32_t bytes = mtu - kOverhead < kMaxChunkBytes ? mtu - kOverhead : kMaxChunkBytes;
  return bytes - bytes % kChunkMultiple;
}

}  // namespace weir::wire
