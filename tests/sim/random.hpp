// Seeded choices that come out the same with every standard library.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "dataplane/base/random.hpp"
#include "dataplane/base/time.hpp"

namespace weir::sim {

class Random : public SplitMix64 {
 public:
  using SplitMix64::SplitMix64;

  template <typename T>
  T below(T end) {
    return static_cast<T>(next() % static_cast<uint64_t>(end));
  }
  uint32_t between(uint32_t least, uint32_t most) { return least + below(most - least + 1); }
  Duration up_to(Duration most) { return Duration(below(most.count() + 1)); }
  bool chance(double odds) { return odds > 0 && static_cast<double>(next()) < odds * 0x1p64; }

  template <typename T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

  // A stream of its own, so that what one part draws does not shift the choices of another.
  Random fork() { return Random(next()); }
};

}  // namespace weir::sim
