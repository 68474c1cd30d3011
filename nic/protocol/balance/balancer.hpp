// Each tree's share of the next calls. Every rank feeds it the same costs and gets the same shares.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weir::host {

class Balancer {
 public:
  // Starts afresh from the shares that the plan gives.
  void reset(std::vector<uint32_t> planned);
  // `costs` has a tree's cost, 0 or kUnusable. If no tree is usable, `fallback` gets everything.
  void apply(std::span<const int32_t> costs, size_t fallback);

  // 0 for a tree that is not in use.
  const std::vector<uint32_t>& shares() const { return shares_; }
  // The tree with the largest share.
  size_t lead() const;

 private:
  std::vector<uint32_t> equalised(std::span<const int32_t> costs) const;
  void move_towards(const std::vector<uint32_t>& best, bool is_sudden);

  std::vector<uint32_t> planned_;
  std::vector<uint32_t> usable_;  // The plan's, among the trees in use.
  std::vector<uint32_t> aim_;     // What the latest syncs call for, smoothed.
  std::vector<uint32_t> shares_;
};

}  // namespace weir::host
