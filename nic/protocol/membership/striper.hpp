// Stripes each call over the trees of the current plan, by their shares.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "nic/protocol/balance/balancer.hpp"
#include "nic/protocol/balance/reading.hpp"
#include "nic/protocol/balance/split.hpp"
#include "nic/protocol/membership/tree_set.hpp"

namespace weir::host {

// It needs a current plan.
class Striper {
 public:
  Striper(TreeSet& trees, uint16_t world) : trees_(trees), world_(world) {}

  void start(Transfer& transfer, wire::Epoch epoch, Time now) {
    for (const auto& [tree, first_chunk, end_chunk] : ranges_of(transfer.call())) {
      trees_.current()->trees[tree].enqueue(transfer, first_chunk, end_chunk, epoch, now);
    }
  }

  // The most bytes of a call that other ranks may lack once this one has all. Ranks are at most a
  // window apart on each lane, or two with a quorum. Every rank gets the same number.
  uint64_t most_unreleased_bytes(const Operation& operation) {
    uint64_t chunks = 0;
    for (const auto& [tree, first_chunk, end_chunk] : ranges_of(operation.call)) {
      const wire::TreeParams& params = trees_.current()->trees[tree].membership.admit().params;
      const uint64_t windows = uint64_t{params.lanes} * (operation.quorum ? 2 : 1);
      chunks += std::min<uint64_t>(end_chunk - first_chunk, windows * params.window);
    }
    return chunks * operation.call.chunk_bytes;
  }

  // The tree that carries syncs, quorum rounds and each call's first chunk.
  Tree& lead() { return trees_.current()->trees[balancer.lead()]; }

  void reset_shares() {
    std::vector<uint32_t> planned;
    for (const Tree& tree : trees_.current()->trees) planned.push_back(tree.planned_share());
    balancer.reset(std::move(planned));
  }

  Balancer balancer;
  CallClocks clocks;

 private:
  const std::vector<ChunkRange>& ranges_of(const wire::Call& call) {
    const auto chunks = static_cast<uint32_t>(wire::chunk_count(call, world_));
    split(call, chunks, balancer, trees_.current()->parts, ranges_);
    return ranges_;
  }

  TreeSet& trees_;
  const uint16_t world_;
  std::vector<ChunkRange> ranges_;  // Kept only for its memory.
};

}  // namespace weir::host
