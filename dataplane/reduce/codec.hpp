// Converts between a buffer's elements and a compressed payload. Every processor gives the same
// bits. No pointer need be aligned, and nothing past `count` elements or their payload is touched.
//
// An int8 block is a bf16 scale and then 32 values from -127 to 127. The scale is the largest
// magnitude / 127, rounded to nearest, so that magnitude becomes 127 and decoded f32 values encode
// to the same bytes. No scale is denormal, so flush-to-zero cannot change what a block decodes to.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dataplane/wire/weir/types.hpp"

namespace weir::reduce {

inline constexpr size_t kScaleBytes = wire::kBlockBytes - wire::kBlockElements;
inline constexpr int kLargestValue = 127;
// The scale of a block that had an infinity or a NaN. Its values are 0, and it decodes to NaN.
inline constexpr uint16_t kNanScale = 0x7fc0;

struct Codec {
  void (*encode)(std::byte* payload, const std::byte* elements, size_t count);
  void (*decode)(std::byte* elements, const std::byte* payload, size_t count);
};

// The bf16 encoding is for f32, and int8 is for f32, bf16 and f16.
const Codec& codec(wire::Dtype dtype, wire::Encoding encoding);

// Error feedback: elements = decode(encode(elements + residual)). The residual, of `count` f32
// values, becomes what that left out, or 0 where a result is not finite.
void round_with_feedback(wire::Dtype dtype, wire::Encoding encoding, std::byte* elements,
                         std::byte* residual, size_t count);

// From decoded elements and their blocks' scales, makes a payload that decodes to the same bits.
// Encoding them again would not do, since f16 and bf16 have rounded them. It is not vectorised.
void restore_int8(wire::Dtype dtype, std::byte* payload, const std::byte* elements,
                  const uint16_t* scales, size_t count);

}  // namespace weir::reduce
