// Hands calls to the plan's trees in segments, so that a tree which slows down gets less of the
// rest.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "nic/protocol/balance/balancer.hpp"
#include "nic/protocol/balance/segment_sync.hpp"
#include "nic/protocol/membership/tree_set.hpp"

namespace weir::host {

// A sync goes ahead of each segment, and its outcome decides the next. So it returns while the
// trees still have a segment to carry, and none runs out. A segment may span calls. All that is
// decided here follows from the calls and the outcomes, and so is the same on every rank.
class Segmenter {
 public:
  Segmenter(TreeSet& trees, Balancer& balancer, const Settings& settings)
      : trees_(trees), balancer_(balancer), settings_(settings) {}

  // Whether it is for a call of which the plan's trees carry so many chunks.
  bool takes(const Operation& operation, uint32_t chunks) const;
  // Begins with the call's first `chunks`. The last call's must all have been handed out.
  void start(Transfer& transfer, uint32_t chunks, wire::Epoch epoch, Time now);
  // Hands out what the outcomes so far allow, and says whether that was all. `is_alone` is whether
  // this rank has no other call in flight.
  bool advance(bool is_alone, wire::Epoch epoch, Time now);
  // The channels of the plan's trees must be closed.
  void reset() { state_ = {}; }

  // How many outcomes have moved or confirmed the shares.
  uint64_t outcomes() const { return outcomes_; }

 private:
  struct State {
    bool is_wanted = true;  // By some rank, for all we know.
    bool is_alone = true;   // Some rank had no other call in flight, at the last outcome.
    Transfer* transfer = nullptr;
    uint32_t next_chunk = 0;
    uint32_t end_chunk = 0;
    uint32_t length = 0;  // Of the segment, as segment_size() takes it.
    uint32_t left = 0;    // Its chunks that have no tree yet.
    // Each tree's highest backlog in the last outcome, plus what it has been given since that sync.
    std::vector<uint32_t> backlogs;
    std::vector<uint32_t> given;  // Since the newest sync.
    bool has_drained = false;     // The backlogs in the newest sync are of calls that have ended.
    std::deque<SegmentSync> syncs;
    uint32_t windows = 0;  // This rank's, at its last proposal.
  };

  uint32_t apply(const SegmentSync::State& outcome);
  SegmentSync::State propose(bool is_alone, Time now);
  uint32_t least_length() const;
  uint32_t first_length() const;  // Before any pace is known.
  uint32_t wanted_length(const std::vector<int32_t>& costs);
  void send(SegmentSync& sync, const std::vector<uint32_t>& counts, wire::Epoch epoch, Time now);
  void hand_out(const std::vector<uint32_t>& counts, wire::Epoch epoch, Time now);
  std::vector<Tree>& trees() const { return trees_.current()->trees; }

  TreeSet& trees_;
  Balancer& balancer_;
  const Settings& settings_;
  State state_;
  uint64_t outcomes_ = 0;
};

}  // namespace weir::host
