// How ranks agree: an allreduce of their votes that keeps the highest of each.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "dataplane/wire/weir/header.hpp"
#include "nic/protocol/operation.hpp"

namespace weir::host {

// A vote on a tree is its cost, 0 for no opinion, or this.
inline constexpr int32_t kUnusable = std::numeric_limits<int32_t>::max();
// A cost is the time that a chunk takes.
inline constexpr int32_t kCostPerNanosecond = 16;
// Added by a rank that saw the path change and timed only what came after. It outvotes the others.
inline constexpr int32_t kSawChange = 1 << 30;
inline constexpr int32_t kHighestCost = kSawChange - 2;

class Ballot {
 public:
  Ballot(uint32_t plan, uint32_t offered_plan, uint64_t first_lacking);
  Ballot(const Ballot&) = delete;
  Ballot& operator=(const Ballot&) = delete;

  // This rank's votes, and once it is done the outcome.
  std::span<int32_t> trees() { return votes_.trees; }
  Operation& start(uint32_t call_number);

  bool is_done() const { return operation_.lacking == 0; }
  // The plan that all ranks have been offered, or else the newest that any rank uses.
  uint32_t plan() const {
    return static_cast<uint32_t>(changes_plan() ? votes_.highest_offer : votes_.plan);
  }
  bool changes_plan() const;
  uint64_t first_lacking() const;

 private:
  struct Votes {
    int32_t plan;
    int32_t highest_offer;
    int32_t lowest_offer_negated;
    std::array<int32_t, 2> first_lacking_negated;
    std::array<int32_t, 3> reserved;
    std::array<int32_t, wire::kMaxTrees> trees;
  };
  static_assert(sizeof(Votes) == wire::kMinChunkBytes);

  Votes votes_;
  uint64_t own_first_lacking_;
  Operation operation_;
};

}  // namespace weir::host
