// The two 16-bit float types, one value at a time, for code that has no SIMD library.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace weir::reduce {

inline float from_bf16(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); }

inline float from_f16(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t size = half & 0x7fffU;
  if (size >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | size << 13);
  const float value = size < 0x400 ? static_cast<float>(size) * 0x1p-24F
                                   : std::bit_cast<float>((size << 13) + ((127U - 15) << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(value));
}

// These round to nearest even.
constexpr uint32_t drop_low_bits(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(std::isnan(value) ? bits >> 16 | 0x40 : drop_low_bits(bits, 16));
}

inline uint16_t to_f16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const float size = std::abs(value);
  uint32_t bits = std::isnan(value) ? 0x7e00 : 0x7c00;
  if (size < 0x1p-14F) {
    // Beside 0.5, an f32 has the spacing of f16's denormals, so the addition rounds to those.
    bits = std::bit_cast<uint32_t>(size + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else if (size < 0x1p16F) {
    bits = drop_low_bits(std::bit_cast<uint32_t>(size) - ((127U - 15) << 23), 13);
  }
  return static_cast<uint16_t>(sign | bits);
}

}  // namespace weir::reduce
