// Kernels work in whole blocks. What is left at the end goes through a padded copy.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dataplane/reduce/kernel.hpp"

namespace weir::reduce {

inline constexpr size_t kMaxBlockBytes = 128;

// Each takes the last `count % shape.elements` of `count` elements.
void step_tail(Kernel::Step step, const Shape& shape, std::byte* accumulator,
               const std::byte* input, size_t count, uint32_t weight);
void finish_tail(Kernel::Finish finish, const Shape& shape, std::byte* accumulator, size_t count,
                 uint32_t total_weight);

}  // namespace weir::reduce
