// The header of the packets that lanes handle. docs/protocol.md describes the exchange.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/wire/weir/call.hpp"

namespace weir::wire {

inline constexpr uint8_t kMagic = 'W';
inline constexpr uint8_t kVersion = 1;

inline constexpr uint32_t kMaxLanes = 64;
inline constexpr uint32_t kMaxWindow = 1024;
// A window that holds a whole part of a model, and is clocked by receipts.
inline constexpr uint32_t kMaxDeepWindow = 1U << 17;
inline constexpr uint32_t kMaxTrees = 56;  // Of one job.

enum class Type : uint8_t {
  // Between a child and a lane. These start with a Header.
  kContribution = 1,
  kResult = 2,
  kQuery = 3,
  kReport = 4,
  kReceipt = 5,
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
  kPlanRequest = 25,
  kPlanPage = 26,
};

constexpr bool is_control(Type type) { return type >= Type::kWrongVersion; }

// Every packet of every version starts with these four bytes.
struct Preamble {
  uint8_t magic = kMagic;
  uint8_t version = kVersion;
  Type type{};
  uint8_t flags = 0;
};

// Flags of a contribution, a result or a receipt.
inline constexpr uint8_t kCounted = 1;    // The receiver's contribution had arrived.
inline constexpr uint8_t kCongested = 2;  // On some hop so far, the chunk got an ECN mark.
inline constexpr uint8_t kResent = 4;     // On some hop, the chunk was lost and sent again.
inline constexpr uint8_t kClosedIt = 8;   // The receiver contributed last, so it waited for nobody.
inline constexpr uint8_t kFinal = 16;     // After a failover: the payload is the result itself.
inline constexpr uint8_t kMoot = 32;      // After a failover: nobody needs the chunk's payload.
inline constexpr uint8_t kWantsReceipt = 64;
// Of any packet: it is between the root and `first_member`, in a call that takes a roll.
inline constexpr uint8_t kDirect = 128;
// Flags of a direct contribution.
inline constexpr uint8_t kImpatient = 1;     // The sender's grace is over.
inline constexpr uint8_t kKeepsResults = 8;  // The aggregator that relays it can add the payload.
// Flags of a query or a report.
inline constexpr uint8_t kSummons = 1;  // Ranks that have not entered this epoch are to be told.
inline constexpr uint8_t kCutOff = 2;   // The sender's parent does not answer.
inline constexpr uint8_t kPassed = 4;   // Some of the chunks asked about went on unsummed.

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

// A packet is held up by the hop that delays it most, or else by the busiest.
constexpr bool is_worse(const Telemetry& hop, const Telemetry& than) {
  if (hop.latency_us != than.latency_us) return hop.latency_us > than.latency_us;
  return than.node == 0 || hop.utilisation > than.utilisation;
}

struct Header {
  Preamble preamble;
  uint16_t tree = 0;   // The receiving aggregator's number for this tree, or else the sender's.
  uint16_t child = 0;  // The sender going up, the receiver going down.
  uint64_t key = 0;    // Random: both the job's secret and its incarnation.
  uint32_t lane : 8 = 0;
  uint32_t epoch : 24 = 0;  // A lane that meets a higher one forgets its slots, and starts afresh.
  uint32_t sequence = 0;
  // In a contribution, the sender holds every result before this sequence number.
  // Otherwise it is the lane's count of closed slots: current going down, last seen in a query.
  uint32_t progress = 0;
  // In a result or a direct report: every rank holds every result before this one. In a receipt:
  // it speaks for the chunks from this one on. Going up: the pause before the call, in µs.
  uint32_t held_by_all = 0;
  // The ranks that a payload stands for. A tree numbers them so that a subtree's are consecutive.
  uint16_t first_member = 0;
  uint16_t contributors = 0;
  Telemetry telemetry;
  Call call;
};
inline constexpr size_t kHeaderBytes = 72;
static_assert(sizeof(Header) == kHeaderBytes);

// Sequence numbers wrap, so they compare by distance.
constexpr bool precedes(uint32_t earlier, uint32_t later) {
  return static_cast<int32_t>(earlier - later) < 0;
}

// Chunks by their distance from a header's sequence number.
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

// A child asks what became of chunks whose results it lacks.
struct Query {
  uint64_t sent_at = 0;  // The child's clock, for the report to echo.
  ChunkSet chunks;
};

// A lane answers a query, or tells a child unasked that it skipped chunks.
struct Report {
  uint64_t query_sent_at = 0;         // 0 if unasked.
  uint16_t waiting_for = kEveryRank;  // A rank that the first open chunk lacks, if any.
  uint16_t waiting_count = 0;         // How many ranks it lacks.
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
