#include <algorithm>
#include <cmath>
#include <cstring>

#include "dataplane/reduce/codec.hpp"
#include "dataplane/reduce/half.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir::reduce {
namespace {

float element_at(wire::Dtype dtype, const std::byte* elements, size_t index) {
  if (dtype == wire::Dtype::kF32) return wire::load<float>(elements + index * sizeof(float));
  const auto half = wire::load<uint16_t>(elements + index * sizeof(uint16_t));
  return dtype == wire::Dtype::kF16 ? from_f16(half) : from_bf16(half);
}

// Several values may decode to one f16. The nearest is among them, and so is the largest if the
// element overflowed, or -1 if it underflowed to -0.
int8_t value_of(float element, float scale) {
  if (element == 0) return std::signbit(element) ? -1 : 0;
  const float size = std::fmin(std::abs(element) / scale, kLargestValue);
  return static_cast<int8_t>(std::copysign(size + 0.5F, element));
}

}  // namespace

void restore_int8(wire::Dtype dtype, std::byte* payload, const std::byte* elements,
                  const uint16_t* scales, size_t count) {
  for (size_t first = 0; first < count; first += wire::kBlockElements) {
    const uint16_t scale = scales[first / wire::kBlockElements];
    std::byte* const block = payload + first / wire::kBlockElements * wire::kBlockBytes;
    std::memset(block, 0, wire::kBlockBytes);
    wire::store(block, scale);
    if (scale == kNanScale) continue;
    for (size_t i = 0; i < std::min<size_t>(wire::kBlockElements, count - first); ++i) {
      wire::store(block + kScaleBytes + i,
                  value_of(element_at(dtype, elements, first + i), from_bf16(scale)));
    }
  }
}

}  // namespace weir::reduce
