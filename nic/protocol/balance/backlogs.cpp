#include "nic/protocol/balance/backlogs.hpp"

#include <algorithm>
#include <numeric>

namespace weir::host {
namespace {

// A level is a time, given as the chunks that all trees together carry in it.
class Levels {
 public:
  Levels(std::span<const uint32_t> shares, std::span<const uint32_t> backlogs)
      : shares_(shares),
        backlogs_(backlogs),
        whole_(std::accumulate(shares.begin(), shares.end(), uint64_t{0})) {}

  // When a tree that has a share will have carried its backlog, and so many chunks more.
  uint64_t after(size_t tree, uint64_t chunks) const {
    return ((backlog(tree) + chunks) * whole_ + shares_[tree] - 1) / shares_[tree];
  }
  uint64_t carried(size_t tree, uint64_t level) const { return level * shares_[tree] / whole_; }
  uint64_t room(size_t tree, uint64_t level) const {
    return carried(tree, level) - std::min(carried(tree, level), backlog(tree));
  }
  uint64_t room(uint64_t level) const {
    uint64_t sum = 0;
    for (size_t tree = 0; tree < shares_.size(); ++tree) sum += room(tree, level);
    return sum;
  }
  size_t fastest() const { return std::ranges::max_element(shares_) - shares_.begin(); }

 private:
  uint64_t backlog(size_t tree) const { return std::min(backlogs_[tree], kMostBacklog); }

  std::span<const uint32_t> shares_;
  std::span<const uint32_t> backlogs_;
  uint64_t whole_;
};

}  // namespace

uint32_t segment_size(std::span<const uint32_t> shares, std::span<const uint32_t> backlogs,
                      uint32_t length) {
  const Levels levels(shares, backlogs);
  uint64_t lowest = levels.after(levels.fastest(), 0);
  for (size_t tree = 0; tree < shares.size(); ++tree) {
    // A tree that is too slow for even one chunk would leave the others with nothing.
    if (levels.carried(tree, length) != 0) lowest = std::min(lowest, levels.after(tree, 0));
  }
  return static_cast<uint32_t>(std::clamp<uint64_t>(levels.room(lowest + length), 1, kMostBacklog));
}

std::vector<uint32_t> allot(std::span<const uint32_t> shares, std::span<const uint32_t> backlogs,
                            uint32_t chunks) {
  const Levels levels(shares, backlogs);
  uint64_t low = 0;  // There is too little room at this level, and enough at the other.
  uint64_t high = levels.after(levels.fastest(), chunks);
  while (high - low > 1) {
    const uint64_t middle = std::midpoint(low, high);
    (levels.room(middle) < chunks ? low : high) = middle;
  }
  std::vector<uint32_t> counts;
  uint64_t left = chunks - levels.room(low);
  for (size_t tree = 0; tree < shares.size(); ++tree) {
    const uint64_t more = std::min(left, levels.room(tree, high) - levels.room(tree, low));
    counts.push_back(static_cast<uint32_t>(levels.room(tree, low) + more));
    left -= more;
  }
  return counts;
}

}  // namespace weir::host
