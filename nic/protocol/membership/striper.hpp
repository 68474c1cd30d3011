// Stripes each call over the trees of the current plan, by their shares.
#pragma once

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
    Plan& plan = *trees_.current();
    const auto chunks = static_cast<uint32_t>(wire::chunk_count(transfer.call(), world_));
    split(transfer.call(), chunks, balancer, plan.parts, ranges_);
    for (const auto& [tree, first_chunk, end_chunk] : ranges_) {
      plan.trees[tree].enqueue(transfer, first_chunk, end_chunk, epoch, now);
    }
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
  TreeSet& trees_;
  const uint16_t world_;
  std::vector<ChunkRange> ranges_;  // Kept only for its memory.
};

}  // namespace weir::host
