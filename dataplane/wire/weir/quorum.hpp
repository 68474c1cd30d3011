// What ranks and aggregators say to each other about who is late. See docs/stragglers.md.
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

// A span as a field holds it.
constexpr uint32_t to_microseconds(Duration span) {
  return static_cast<uint32_t>(std::clamp<int64_t>(span.count() / 1000, 0, UINT32_MAX));
}

// When a call may go on without some ranks.
struct QuorumTerms {
  uint16_t ranks = 0;    // The fewest that suffice, or 0 for a call that takes no roll.
  uint16_t max_lag = 0;  // How many calls in a row a rank may miss.
  uint32_t grace_us = 0;
  uint32_t is_dynamic = 0;  // The quorum and the grace follow the arrivals, down to those above.
  uint32_t tag = 0;         // What a rank missed joins its next call of the same tag and shape.

  bool operator==(const QuorumTerms&) const = default;
};

// As in "a quorum of 7 (grace 1 ms, lag 8)".
std::string describe(const QuorumTerms& terms);
std::string describe(Call call, const QuorumTerms& terms);

// The payload of a roll call, both ways. A roster follows it.
struct RollCall {
  QuorumTerms terms;
  uint32_t late_us = 0;  // How long the calls that the sender missed had to wait for it.
  uint16_t needed = 0;   // This call's quorum.
  // From the root, for the next call with dynamic terms.
  uint16_t next_needed = 0;
  uint32_t next_grace_us = 0;
  uint32_t reserved = 0;
};

// A roster has a bit for each rank, which is set if the call goes on without it.
constexpr uint32_t roster_bytes(uint32_t world) { return (world + 63) / 64 * 8; }
constexpr uint32_t roll_call_bytes(uint32_t world) {
  return sizeof(RollCall) + roster_bytes(world);
}

inline bool is_absent(Bytes roster, uint16_t rank) {
  return (roster[rank / 8] >> rank % 8 & std::byte{1}) != std::byte{};
}

template <typename Visit>
void for_each_absent(Bytes roster, uint16_t world, Visit visit) {
  for (uint32_t first = 0; first < world; first += 64) {
    for (auto word = load<uint64_t>(&roster[first / 8]); word != 0; word &= word - 1) {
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
  Cause cause = Cause::kNone;  // For anything but a straggler.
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
