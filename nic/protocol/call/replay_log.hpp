// What a rank keeps of one call, so that it can replay the call after a failover.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/wire/weir/header.hpp"
#include "nic/protocol/call/operation.hpp"

namespace weir::host {

// A rank that holds a result sends it in place of its input, so no result is computed twice. The
// log stays off in a job that cannot fail over.
class ReplayLog {
 public:
  struct Contribution {
    wire::Bytes payload;
    wire::Flags flags = 0;
  };

  void enable(uint64_t chunks) { holders_.resize(chunks); }
  bool is_enabled() const { return !holders_.empty(); }

  bool holds(uint32_t chunk) const { return is_enabled() && holders_[chunk] != Holders::kNotHere; }
  void on_held(uint32_t chunk) {
    if (is_enabled()) holders_[chunk] = Holders::kThisRank;
  }
  void on_held_by_all(uint32_t chunk) { holders_[chunk] = Holders::kAllRanks; }

  // What the rank sends for a chunk whose result it holds.
  Contribution replay(const Operation& operation, uint32_t index, const wire::Chunk& chunk,
                      uint16_t rank) const {
    if (holders_[index] == Holders::kAllRanks || chunk.destination == rank) {
      return {{}, wire::kHeaderOnly};
    }
    if (operation.call.collective == wire::Collective::kAllreduce) {
      return {{operation.receive + chunk.offset, chunk.bytes}, wire::kReplayed};
    }
    // The input will do: a copied chunk never differs, and a sum for one rank reaches no other.
    return {operation.read(chunk, rank)};
  }

  // Points a finished call at a copy, so that the caller gets its buffers back.
  void copy_buffers(Operation& operation, uint16_t rank, uint16_t world) {
    const bool is_allreduce = operation.call.collective == wire::Collective::kAllreduce;
    const wire::Bytes needed =
        is_allreduce ? operation.output(rank, world) : operation.input(rank, world);
    copy_.assign(needed.begin(), needed.end());
    operation.send = operation.receive = copy_.data();
  }

 private:
  enum class Holders : uint8_t { kNotHere, kThisRank, kAllRanks };

  std::vector<Holders> holders_;  // Who is known to hold each chunk's result.
  std::vector<std::byte> copy_;
};

}  // namespace weir::host
