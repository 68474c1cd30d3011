// What a rank keeps of one call, so that it can replay the call after a failover.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "dataplane/wire/weir/header.hpp"
#include "nic/protocol/call/operation.hpp"

namespace weir::host {

// A rank that holds a result sends it in place of its input, so no result is computed twice. The
// log stays off in a job that cannot fail over.
class ReplayLog {
 public:
  struct Contribution {
    wire::Bytes elements;  // Not encoded.
    wire::Flags flags = 0;
  };

  void enable(const wire::Call& call, uint16_t world);
  bool is_enabled() const { return !holders_.empty(); }

  bool holds(uint32_t chunk) const { return is_enabled() && holders_[chunk] != Holders::kNotHere; }
  bool holds_all() const { return std::ranges::count(holders_, Holders::kNotHere) == 0; }
  void on_held(uint32_t chunk) {
    if (is_enabled()) holders_[chunk] = Holders::kThisRank;
  }
  // An int8 result is encoded again for a replay, which gives the same bits only with its scales.
  void keep_scales(const wire::Chunk& chunk, wire::Bytes result) {
    for (size_t at = 0; !scales_.empty() && at < result.size(); at += wire::kBlockBytes) {
      scales_[(chunk.offset + at) / wire::kBlockBytes] = wire::load<uint16_t>(&result[at]);
    }
  }
  const uint16_t* scales_of(const wire::Chunk& chunk) const {
    return &scales_[chunk.offset / wire::kBlockBytes];
  }
  void on_held_by_all(uint32_t first_chunk, uint32_t count) {
    if (is_enabled()) std::fill_n(holders_.begin() + first_chunk, count, Holders::kAllRanks);
  }

  // What the rank sends for a chunk whose result it holds.
  Contribution replay(const Operation& operation, uint32_t index, const wire::Chunk& chunk,
                      uint16_t rank) const;

  // Copies what another rank may still need, so that the caller gets its buffers back.
  void detach(const Operation& operation, uint16_t rank, uint16_t world);

 private:
  enum class Holders : uint8_t { kNotHere, kThisRank, kAllRanks };

  // Consecutive chunks in the copy, each of the call's chunk span.
  struct Extent {
    uint32_t first_chunk;
    uint32_t end_chunk;
    size_t offset;
  };

  std::vector<Holders> holders_;  // Who is known to hold each chunk's result.
  std::vector<uint16_t> scales_;  // By block.
  std::vector<Extent> extents_;
  std::unique_ptr<std::byte[]> copy_;
};

}  // namespace weir::host
