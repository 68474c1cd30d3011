// The reductions, in the widest vectors that this processor has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dataplane/wire/weir/types.hpp"

namespace weir::reduce {

// One type and operation. An accumulator holds wire::accumulator_bytes() for each element, in a
// layout of the kernel's own. No pointer need be aligned, and no byte beyond `count` elements is
// touched. An input must not overlap the accumulator. `weight` is how many ranks an input stands
// for; only an average uses it, and its weights total at most 4096.
struct Kernel {
  using Step = void (*)(std::byte* accumulator, const std::byte* input, size_t count,
                        uint32_t weight);
  using Finish = void (*)(std::byte* accumulator, size_t count, uint32_t total_weight);

  Step start;     // Takes the first input.
  Step fold;      // Takes each later one.
  Finish finish;  // Leaves the result, in the input's type, at the accumulator's start.
};

// A reproducible kernel gives one canonical NaN, so the same inputs in the same order give the same
// bits on every processor.
const Kernel& kernel(wire::Dtype dtype, wire::Op op, bool reproducible);

// Such as "AVX-512", "AVX2" or "NEON".
std::string_view instruction_set();

}  // namespace weir::reduce
