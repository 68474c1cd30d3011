// The parts of the ICRC's computation that the reduce kernels interleave with a sum.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/wire/roce/icrc.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace weir::wire::icrc_parts {

// Polynomials are bit-reversed, as the register is: the top bit is x^0.
inline constexpr uint32_t kPolynomial = 0xedb88320;
inline constexpr uint32_t kOne = 0x80000000;

constexpr uint32_t times_x(uint32_t value, uint32_t times) {
  for (; times != 0; --times) value = value >> 1 ^ (-(value & 1) & kPolynomial);
  return value;
}

constexpr uint32_t over_x(uint32_t value, uint32_t times) {
  for (; times != 0; --times)
    value = (value & kOne) != 0 ? (value ^ kPolynomial) << 1 | 1 : value << 1;
  return value;
}

// The register after the eight bytes of ones that stand for InfiniBand's local route header.
inline constexpr uint32_t kAfterRouteHeader = 0xdebb20e3;
// For each 8 bytes of the headers: TOS; TTL and checksum; UDP's checksum; FECN and BECN.
inline constexpr std::array<uint64_t, kIcrcHeadersBytes / 8> kMasks = {0xff00, 0xffff00ff, 0,
                                                                       0xffff0000, 0xff};

#ifdef __x86_64__

// Folding, from Intel's "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ Instruction".
#define WEIR_CLMUL gnu::target("pclmul,sse4.1")
#define WEIR_WIDE_CLMUL gnu::target("pclmul,avx2,vpclmulqdq")

constexpr int64_t factor_of(int32_t power) {
  return int64_t{power < 0 ? over_x(kOne, -power) : times_x(kOne, power)} << 1;
}

// What moves 16 bytes forward by so many.
template <int32_t kBytes>
[[WEIR_CLMUL]] __m128i distance() {
  constexpr int64_t kHigh = factor_of(8 * kBytes - 32);
  constexpr int64_t kLow = factor_of(8 * kBytes + 32);
  return _mm_set_epi64x(kHigh, kLow);
}

[[WEIR_CLMUL]] inline __m128i fold(__m128i earlier, __m128i by, __m128i later) {
  return _mm_clmulepi64_si128(earlier, by, 0x00) ^ later ^ _mm_clmulepi64_si128(earlier, by, 0x11);
}

[[WEIR_WIDE_CLMUL]] inline __m256i fold(__m256i earlier, __m256i by, __m256i later) {
  return _mm256_clmulepi64_epi128(earlier, by, 0x00) ^ later ^
         _mm256_clmulepi64_epi128(earlier, by, 0x11);
}

inline __m128i load_16(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

[[WEIR_WIDE_CLMUL]] inline __m256i load_32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

template <int32_t kBytes>
[[WEIR_WIDE_CLMUL]] __m256i wide_distance() {
  return _mm256_broadcastsi128_si256(distance<kBytes>());
}

// Returns 16 bytes that stand for a packet's first kIcrcHeadersBytes.
[[WEIR_CLMUL]] inline __m128i fold_headers(const std::byte* packet) {
  const auto first = (load<uint64_t>(packet) | kMasks[0]) ^ kAfterRouteHeader;
  const __m128i second = load_16(packet + 8) | load_16(&kMasks[1]);
  const __m128i third = load_16(packet + 24) | load_16(&kMasks[3]);
  return fold(_mm_set_epi64x(static_cast<int64_t>(first), 0), distance<32>(),
              fold(second, distance<16>(), third));
}

// Four folds side by side, which keep the multiplier busy.
class WideFold {
 public:
  static constexpr size_t kFirstBytes = 112;
  static constexpr size_t kStepBytes = 128;

  static bool is_supported() {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq");
  }

  // Takes kFirstBytes. `sum` stands for all that came before them.
  [[WEIR_WIDE_CLMUL]] WideFold(__m128i sum, const std::byte* bytes)
      : first_(_mm256_set_m128i(load_16(bytes), sum)),
        second_(load_32(bytes + 16)),
        third_(load_32(bytes + 48)),
        fourth_(load_32(bytes + 80)) {}

  // Takes the next kStepBytes.
  [[WEIR_WIDE_CLMUL]] void step(const std::byte* bytes) {
    const __m256i by = wide_distance<kStepBytes>();
    first_ = fold(first_, by, load_32(bytes));
    second_ = fold(second_, by, load_32(bytes + 32));
    third_ = fold(third_, by, load_32(bytes + 64));
    fourth_ = fold(fourth_, by, load_32(bytes + 96));
  }

  // Returns 32 bytes that stand for all that it has taken.
  [[WEIR_WIDE_CLMUL]] __m256i joined() const {
    return fold(first_, wide_distance<96>(),
                fold(second_, wide_distance<64>(), fold(third_, wide_distance<32>(), fourth_)));
  }

 private:
  __m256i first_;
  __m256i second_;
  __m256i third_;
  __m256i fourth_;
};

// Returns the CRC's register after a joined sum and then `rest`.
[[WEIR_WIDE_CLMUL]] uint32_t finish_wide(__m256i sum, Bytes rest);

#endif

}  // namespace weir::wire::icrc_parts
