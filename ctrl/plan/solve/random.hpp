// The planners' seeded choices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "dataplane/wire/random.hpp"

namespace weir::plan {

class Random : public SplitMix64 {
 public:
  // Each task of a parallel loop makes its own from its index, so no draw depends on a thread.
  Random(std::initializer_list<uint64_t> keys) : SplitMix64(0) {
    for (const uint64_t key : keys) state_ = next() ^ key;
  }

  uint32_t below(size_t limit) { return ((next() >> 32) * limit) >> 32; }
  bool chance(double probability) { return happens(probability); }

  template <typename Item>
  const Item& pick(const std::vector<Item>& items) {
    return items[below(items.size())];
  }
  template <typename Item>
  void shuffle(std::vector<Item>& items) {
    for (size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }
};

}  // namespace weir::plan
