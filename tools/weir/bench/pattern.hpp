// Inputs whose reductions are known exactly, in every type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/wire/weir/types.hpp"

namespace weir::bench {

// An endless sequence of elements. Its period is prime, so a misplaced chunk shows.
class Pattern {
 public:
  static Pattern input(wire::Dtype dtype, wire::Op op, int rank);
  // Where sums may be compressed, count_wrong() allows for their rounding.
  static Pattern reduced(wire::Dtype dtype, wire::Op op, int world, bool may_be_compressed);

  // `first` is the element of the sequence at which the buffer starts.
  void fill(std::span<std::byte> buffer, uint64_t first) const;
  uint64_t count_wrong(std::span<const std::byte> buffer, uint64_t first) const;

 private:
  template <typename Value>
  Pattern(wire::Dtype dtype, Value value_at);
  template <typename Visit>
  void for_each_run(size_t bytes, uint64_t first, Visit visit) const;

  wire::Dtype dtype_;
  size_t element_bytes_;
  float tolerance_ = 0;
  std::vector<std::byte> period_;
};

}  // namespace weir::bench
