// Each tree's share of the next calls. Every rank feeds it the same costs and gets the same shares.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weir::host {

class Balancer {
 public:
  // Starts afresh from the shares that the plan gives. A tree with none is on standby.
  void reset(const std::vector<uint32_t>& planned);
  // In these two, `costs` has each tree's cost, 0 or kUnusable.
  // If other trees are usable than those in use, starts afresh with them and says so. If none is,
  // `fallback` gets everything.
  bool choose_trees(std::span<const int32_t> costs, size_t fallback);
  // Moves the shares of the trees in use.
  void follow(std::span<const int32_t> costs);

  // 0 for a tree that is not in use.
  const std::vector<uint32_t>& shares() const { return shares_; }
  // The tree with the largest share.
  size_t lead() const;
  size_t trees_in_use() const;

 private:
  std::vector<uint32_t> among(std::span<const int32_t> costs) const;
  std::vector<uint32_t> equalised(std::span<const int32_t> costs) const;
  void move_towards(const std::vector<uint32_t>& best, bool is_sudden);

  std::vector<uint32_t> planned_;
  std::vector<uint32_t> usable_;  // The plan's, among the trees in use.
  std::vector<uint32_t> aim_;     // What the latest syncs call for, smoothed.
  std::vector<uint32_t> shares_;
};

}  // namespace weir::host
