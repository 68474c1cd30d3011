// Which results a lane's children hold, as their polls and probes have said.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dataplane/aggregate/subtree.hpp"

namespace weir::aggregate {

// Later contributions say the same, but an idle job sends none, and a lane with no memory left
// takes none. Positions count a lane's slots and never wrap, so an old receipt stays old.
class Receipts {
 public:
  explicit Receipts(const Subtree& tree) : tree_(tree), ends_(tree.spec.children.size()) {}

  void clear() { std::ranges::fill(ends_, 0); }

  // The child holds all results before `end`. Returns how many from `oldest` on all children hold.
  uint64_t note(uint16_t child, uint64_t end, uint64_t oldest) {
    ends_[child] = std::max(ends_[child], end);
    uint64_t least = end;
    // Start at the child that was behind the last time, since it mostly still is.
    for (size_t left = ends_.size(); left != 0; --left) {
      if (!tree_.is_gone(behind_)) least = std::min(least, ends_[behind_]);
      if (least <= oldest) return 0;
      if (++behind_ == ends_.size()) behind_ = 0;
    }
    return least - oldest;
  }
  // After a note() that returned 0 for a child that is ahead, one that is not.
  uint16_t child_behind() const { return behind_; }

 private:
  const Subtree& tree_;
  std::vector<uint64_t> ends_;  // By child.
  uint16_t behind_ = 0;
};

}  // namespace weir::aggregate
