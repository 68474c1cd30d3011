// What the tests' other plugin says of itself.
#pragma once

#include <cstddef>

namespace weir::test {

inline constexpr int kAllMemory = 7;  // The host's, CUDA's and dma-buf.
inline constexpr size_t kOtherMessageBytes = 123 << 20;

}  // namespace weir::test
