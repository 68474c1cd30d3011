// The parameters that every rank and aggregator of one tree shares.
#pragma once

#include <cstdint>

#include "dataplane/wire/weir/preamble.hpp"

namespace weir::wire {

inline constexpr uint32_t kMaxLanes = 64;
inline constexpr uint32_t kMaxWindow = 1024;
// With ACKs, a window may hold a whole part of a model.
inline constexpr uint32_t kMaxAckedWindow = 1U << 17;
inline constexpr uint32_t kMaxTrees = 56;  // Of one job.

// Optional parts of the protocol. A tree has those that all its ranks and aggregators support.
using Features = uint32_t;
inline constexpr Features kQuorums = 1;  // Quorum rounds, and the other direct packets.
inline constexpr Features kAcks = 2;     // Lanes acknowledge chunks that wait in a slot.
// Ranks exchange a roster when they start, and aggregate too. A switch only passes the bit on.
inline constexpr Features kRankTrees = 4;
inline constexpr Features kAllFeatures = kQuorums | kAcks | kRankTrees;

struct TreeParams {
  uint64_t key = 0;  // Random. It is both the tree's secret and its incarnation.
  uint32_t first_sequence = 0;
  uint32_t chunk_bytes = 0;
  uint32_t window = 0;  // Chunks for each lane. A power of two.
  uint16_t lanes = 1;
  bool reproducible = false;
  uint8_t version = kVersion;  // Of every packet in the tree.
  Features features = kAllFeatures;
  uint32_t asked_lease_ms = 0;  // With 0, each aggregator's own lease applies.

  bool has(Features wanted) const { return (features & wanted) == wanted; }
  bool operator==(const TreeParams&) const = default;
};

}  // namespace weir::wire
