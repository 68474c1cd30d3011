// The payloads of quorum rounds, and reports of late ranks. See docs/stragglers.md.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/call.hpp"

namespace weir::wire {

// Saturates at the range of a 32-bit field.
constexpr uint32_t to_microseconds(Duration span) {
  return static_cast<uint32_t>(std::clamp<int64_t>(span.count() / 1000, 0, UINT32_MAX));
}

// When a call may go on without some ranks.
struct QuorumParams {
  uint16_t ranks = 0;    // The fewest that suffice, or 0 for a call with no quorum.
  uint16_t max_lag = 0;  // How many calls in a row a rank may miss.
  uint32_t grace_us = 0;
  uint32_t is_dynamic = 0;  // The root adapts the quorum and the grace; those above are minima.
  uint32_t tag = 0;         // A late input joins the next call of the same tag and shape.

  bool operator==(const QuorumParams&) const = default;
};

// As in "a quorum of 7 (grace 1 ms, lag 8)".
std::string describe(const QuorumParams& params);
std::string describe(Call call, const QuorumParams& params);

// The payload of a quorum round, both ways. The absent bitmap follows it.
struct QuorumRound {
  QuorumParams params;
  uint32_t late_us = 0;  // How long the calls that the sender missed had to wait for it.
  uint16_t needed = 0;   // This call's quorum.
  // From the root, for the next call with dynamic params.
  uint16_t next_needed = 0;
  uint32_t next_grace_us = 0;
  uint32_t is_catching_up = 0;  // To the root. The sender may have skipped its computing.
};

// The absent bitmap has a bit for each rank, which is set if the call goes on without it.
constexpr uint32_t absent_bitmap_bytes(uint32_t world) { return (world + 63) / 64 * 8; }
constexpr uint32_t round_bytes(uint32_t world) {
  return sizeof(QuorumRound) + absent_bitmap_bytes(world);
}

inline bool is_absent(Bytes bitmap, uint16_t rank) {
  return (bitmap[rank / 8] >> rank % 8 & std::byte{1}) != std::byte{};
}

template <typename Visit>
void for_each_absent(Bytes bitmap, uint16_t world, Visit visit) {
  for (uint32_t first = 0; first < world; first += 64) {
    for (auto word = load<uint64_t>(&bitmap[first / 8]); word != 0; word &= word - 1) {
      const uint32_t rank = first + std::countr_zero(word);
      if (rank < world) visit(static_cast<uint16_t>(rank));
    }
  }
}

// How long the other ranks usually wait for this one.
struct Lateness {
  enum class Cause : uint8_t { kNone, kCompute, kPath };

  uint32_t us = 0;
  uint16_t rank = kEveryRank;
  Cause cause = Cause::kNone;  // kNone unless the rank is a straggler.
  uint8_t reserved = 0;
};

constexpr std::string_view name(Lateness::Cause cause) {
  if (cause == Lateness::Cause::kCompute) return "compute";
  return cause == Lateness::Cause::kPath ? "path" : "none";
}

// A straggler is worse than any rank that is not one.
constexpr bool is_worse(const Lateness& rank, const Lateness& than) {
  if (rank.rank == kEveryRank || than.rank == kEveryRank) return rank.rank != kEveryRank;
  const bool straggles = rank.cause != Lateness::Cause::kNone;
  return straggles != (than.cause != Lateness::Cause::kNone) ? straggles : rank.us > than.us;
}

}  // namespace weir::wire
