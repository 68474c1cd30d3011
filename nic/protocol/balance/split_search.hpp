// The share of each call that the switches take, when ranks' trees take the rest. Every rank feeds
// it the same costs and gets the same share.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weir::host {

// Both kinds of tree load the hosts' links, so they finish together over a wide range of shares,
// and only the time of whole calls tells which is best. The search times the switches alone, and
// then with a little help. If that pays, it times the ranks alone too, and takes the share that the
// two times imply. From then on it tries a neighbouring share now and then.
class SplitSearch {
 public:
  static constexpr uint32_t kWhole = 1 << 12;

  explicit SplitSearch(size_t hosts = 1) : hosts_(hosts) {}

  uint32_t share() const { return share_; }
  // The time for each byte of the calls that had share(), in any unit.
  void take(uint32_t cost);

 private:
  enum class Phase : uint8_t { kSwitchesAlone, kHelped, kRanksAlone, kBest, kTrial };

  uint32_t implied_share(uint64_t switches_cost, uint64_t ranks_cost) const;
  void on_best(uint32_t cost);
  void on_trial(uint32_t cost);
  void try_share(uint32_t share);
  uint32_t neighbour() const;

  size_t hosts_;
  Phase phase_ = Phase::kSwitchesAlone;
  uint32_t share_ = kWhole;
  uint32_t best_ = kWhole;
  uint32_t switches_cost_ = 0;
  uint32_t best_cost_ = 0;     // The latest.
  uint32_t settled_cost_ = 0;  // When the best share was found.
  uint32_t surprises_ = 0;     // Costs in a row that were far from that.
  size_t step_ = 0;            // The next to try.
  uint32_t pause_ = 1;         // In costs, between trials.
  uint32_t paused_ = 0;
};

}  // namespace weir::host
