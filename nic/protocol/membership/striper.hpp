// Stripes each call over the trees of the current plan and the ranks' own, by their shares.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nic/protocol/balance/balancer.hpp"
#include "nic/protocol/balance/call_timer.hpp"
#include "nic/protocol/balance/reading.hpp"
#include "nic/protocol/balance/split.hpp"
#include "nic/protocol/balance/split_search.hpp"
#include "nic/protocol/membership/segmenter.hpp"
#include "nic/protocol/membership/tree_set.hpp"

namespace weir::host {

// It needs a current plan. Shares follow from syncs alone, so they are the same on every rank.
class Striper {
 public:
  Striper(TreeSet& trees, const Settings& settings)
      : trees_(trees),
        world_(settings.world),
        rules_(settings.sync),
        segmenter_(trees, balancer_, settings) {}

  // No call may start until advance() has said that the last one is all on its trees.
  void start(Transfer& transfer, wire::Epoch epoch, Time now);
  bool advance(bool is_alone, wire::Epoch epoch, Time now) {
    return segmenter_.advance(is_alone, epoch, now);
  }
  // All channels must be closed.
  void cancel() { segmenter_.reset(); }
  void on_results(Tree& tree, const Report::Run& run);
  void on_complete(const Transfer& transfer, Time now);
  // The most bytes of a call that other ranks may lack once this one has all. Ranks are at most a
  // window apart on each lane, or two with a quorum. Every rank gets the same number.
  uint64_t most_unreleased_bytes(const Operation& operation);

  // The tree that carries syncs, quorum rounds and each call's first chunk.
  Tree& lead();
  bool uses_plan() const { return uses_plan_; }
  bool uses(const Tree& tree) const;
  // Of the next large call, from 0 to 1.
  double share_of(const Tree& tree) const;
  // Of the plan's trees among themselves.
  const std::vector<uint32_t>& plan_shares() const { return balancer_.shares(); }

  // How many segments have followed a sync's outcome, in all.
  uint64_t segments() const { return segmenter_.outcomes(); }

  // Starts afresh from the plan's shares. Its trees must have no channels yet.
  void reset_shares();
  // This rank's cost of each tree. The plan's come first, and the ranks' from the end backwards.
  void propose(std::span<int32_t> costs, Balance balance, Time now);
  // If no tree is usable on every rank, the one with the label `fallback` gets everything.
  void apply(std::span<const int32_t> costs, uint8_t fallback);

  CallClocks clocks;

 private:
  struct Stripe {
    Tree* tree;
    uint32_t first_chunk;
    uint32_t end_chunk;
    Portion portion;
  };

  // The plan's trees carry so many of a call's first chunks.
  uint32_t plan_chunks(const Operation& operation) const;
  // They leave out what the segmenter takes.
  const std::vector<Stripe>& stripes_of(const Operation& operation);
  void add_plan_stripes(const Operation& operation, uint32_t chunks);
  // Out of SplitSearch::kWhole.
  uint32_t plan_share() const;
  bool may_split() const;
  bool is_probing() const { return may_split() && search_.is_probing(); }
  bool is_timed(const Operation& operation) const;
  void restart_search();

  TreeSet& trees_;
  const uint16_t world_;
  const SyncRules rules_;
  Balancer balancer_;
  Segmenter segmenter_;
  uint64_t outcomes_at_proposal_ = 0;  // The segmenter's.
  bool uses_plan_ = true;
  std::vector<uint8_t> rank_trees_;  // Those in use, which have equal shares.
  SplitSearch search_;
  CallTimer timer_{rules_.least_timed};
  uint64_t last_stripe_ = 0;
  uint64_t split_since_ = 0;  // Calls up to this stripe had another split.
  // These are kept only for their memory.
  std::vector<ChunkRange> ranges_;
  std::vector<Stripe> stripes_;
};

}  // namespace weir::host
