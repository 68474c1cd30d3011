// Cheap, seeded chance. Unlike <random>'s distributions, it draws the same with every library.
#pragma once

#include <cstdint>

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

}  // namespace weir
