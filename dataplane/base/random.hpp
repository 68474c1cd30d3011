// Cheap, seeded chance. Unlike <random>'s distributions, it draws the same with every library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace weir {

class SplitMix64 {
 public:
  explicit SplitMix64(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t value = state_ += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
  }

  double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool happens(double probability) { return unit() < probability; }

 protected:
  uint64_t state_;
};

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

}  // namespace weir
