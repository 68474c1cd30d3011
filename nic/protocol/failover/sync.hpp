// How ranks agree: a one-chunk allreduce of their proposals, which keeps the highest of each field.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "dataplane/wire/weir/tree_params.hpp"
#include "nic/protocol/call/transfer.hpp"
#include "nic/protocol/membership/terms.hpp"

namespace weir::host {

class Sync {
 public:
  // `offered_plan` is a newer plan that is ready on this rank, or 0.
  Sync(uint32_t plan, uint32_t offered_plan, uint64_t first_incomplete, uint32_t spacing = 1);
  Sync(const Sync&) = delete;
  Sync& operator=(const Sync&) = delete;

  // An epoch's first sync carries the job's terms, and has no use for a spacing.
  void propose(const Terms& terms);
  Terms terms() const;
  // This rank's cost of each tree, and once the sync is done the highest of any rank.
  std::span<int32_t> costs() { return proposal_.costs; }
  Transfer& start(uint32_t call_number);

  bool is_done() const { return transfer_.pending == 0; }
  // The plan that all ranks have offered, or else the newest that any rank uses.
  uint32_t plan() const {
    return static_cast<uint32_t>(changes_plan() ? proposal_.highest_offer : proposal_.plan);
  }
  bool changes_plan() const;
  // The first call for which any rank lacks a result.
  uint64_t first_incomplete() const;
  // How far off the next sync is: see SyncSchedule. Until this one is done, it is the rank's own
  // proposal, which is the least that the outcome can be.
  uint32_t spacing() const;

 private:
  // A negated field yields the lowest value of any rank.
  struct Proposal {
    int32_t plan;
    int32_t highest_offer;
    int32_t lowest_offer_negated;
    std::array<int32_t, 2> first_incomplete_negated;
    int32_t spacing;  // Or the chunk bytes, negated.
    std::array<int32_t, 2> run;
    std::array<int32_t, wire::kMaxTrees> costs;
  };
  static_assert(sizeof(Proposal) == wire::kMinChunkBytes);

  Proposal proposal_;
  uint64_t own_first_incomplete_;
  uint32_t own_spacing_;
  Transfer transfer_;
};

}  // namespace weir::host
