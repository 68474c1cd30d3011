// Encodes, decodes and sums whole int8 blocks. codec.hpp describes the format.
#if defined(WEIR_REDUCE_INT8_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_REDUCE_INT8_INL
#undef WEIR_REDUCE_INT8_INL
#else
#define WEIR_REDUCE_INT8_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "dataplane/reduce/codec.hpp"
#include "dataplane/reduce/steps-inl.hpp"
#include "dataplane/wire/bytes.hpp"

HWY_BEFORE_NAMESPACE();
namespace weir::reduce::HWY_NAMESPACE::int8 {

using Tag = F32::Tag;
using Floats = hn::Vec<Tag>;
using Words = hn::RebindToSigned<Tag>;

inline constexpr size_t kLanes = hn::MaxLanes(Tag());
inline constexpr size_t kVectors = wire::kBlockElements / kLanes;  // In a block.
template <class Format>
inline constexpr size_t kVectorBytes = kLanes * sizeof(typename Format::Element);
template <class Format>
inline constexpr size_t kDecodedBytes = kVectors* kVectorBytes<Format>;

// Takes two vectors that each hold candidates for the maxima of kBlocks blocks, and gives one for
// all those blocks. When each block is down to one lane, they are in order.
template <size_t kBlocks, class V>
HWY_INLINE V merge_maxima(V first, V second) {
#if HWY_TARGET == HWY_SCALAR
  static_assert(kBlocks == 0, "one lane is never merged");
  return hn::Max(first, second);
#elif HWY_TARGET == HWY_AVX2
  // Shuffles between the halves of a register are slow, so only the last step has them.
  if constexpr (kBlocks == 4) {
    return hn::Max(hn::ConcatLowerLower(Words(), second, first),
                   hn::ConcatUpperUpper(Words(), second, first));
  } else {
    const hn::Repartition<hwy::SignedFromSize<4 * kBlocks>, Words> d;
    const auto a = hn::BitCast(d, first);
    const auto b = hn::BitCast(d, second);
    return hn::Max(hn::BitCast(Words(), hn::InterleaveLower(d, a, b)),
                   hn::BitCast(Words(), hn::InterleaveUpper(d, a, b)));
  }
#else
  return hn::Max(hn::ConcatEven(Words(), second, first), hn::ConcatOdd(Words(), second, first));
#endif
}

// The largest magnitudes of kBlocks blocks, of which only `count` exist. Comparing the bits as
// integers makes a NaN the largest.
template <class Format, size_t kBlocks>
HWY_INLINE hn::Vec<Words> largest_of(const std::byte* elements, [[maybe_unused]] size_t count) {
  if constexpr (kBlocks == 1) {
    auto largest = hn::BitCast(Words(), hn::Abs(Format::load(elements)));
    for (size_t i = 1; i < kVectors; ++i) {
      const Floats next = Format::load(elements + i * kVectorBytes<Format>);
      largest = hn::Max(largest, hn::BitCast(Words(), hn::Abs(next)));
    }
    return largest;
  } else {
    constexpr size_t kHalf = kBlocks / 2;
    const auto low = largest_of<Format, kHalf>(elements, count);
    const auto high = count > kHalf ? largest_of<Format, kHalf>(
                                          elements + kHalf * kDecodedBytes<Format>, count - kHalf)
                                    : low;
    return merge_maxima<kHalf>(low, high);
  }
}

// The scales of a run of blocks. Finding them all first keeps the two divisions of each from
// delaying its values.
struct Scales {
  static constexpr size_t kMost = 64;

  // Turns a vector of largest magnitudes into scales.
  HWY_INLINE void derive(size_t first) {
    constexpr int32_t kLeastNormal = 0x00800000;
    constexpr int32_t kInfinity = 0x7f800000;
    const auto largest = hn::LoadU(Words(), &bits[first]);
    const Floats exact = hn::Div(hn::BitCast(Tag(), largest), hn::Set(Tag(), kLargestValue));
    const auto nearest = HalfAsF32::round_off<16>(hn::BitCast(HalfAsF32::Words(), exact));
    auto scale = hn::Max(hn::BitCast(Words(), nearest), hn::Set(Words(), kLeastNormal >> 16));
    const Floats divisor = hn::BitCast(Tag(), hn::ShiftLeft<16>(scale));
    hn::StoreU(hn::Div(hn::Set(Tag(), 1), divisor), Tag(), &reciprocals[first]);
    // Up to half of the least scale, every value rounds to 0.
    scale = hn::IfThenElseZero(hn::Gt(largest, hn::Set(Words(), kLeastNormal / 2)), scale);
    const auto is_finite = hn::Lt(largest, hn::Set(Words(), kInfinity));
    hn::StoreU(hn::IfThenElse(is_finite, scale, hn::Set(Words(), kNanScale)), Words(),
               &bits[first]);
  }

  HWY_ALIGN std::array<float, kMost> reciprocals;
  HWY_ALIGN std::array<int32_t, kMost> bits;
};

// Rounds a block's values, which are within range, to nearest even.
HWY_INLINE void store_values(const Floats (&values)[kVectors], std::byte* to) {
#if HWY_TARGET == HWY_AVX2
  // Highway restores the order of lanes after each pack, and once at the end is enough.
  const auto pack = [&](size_t i) HWY_ATTR {
    return _mm256_packs_epi32(_mm256_cvtps_epi32(values[i].raw),
                              _mm256_cvtps_epi32(values[i + 1].raw));
  };
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  const __m256i bytes = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(pack(0), pack(2)), order);
  store_lanes(hn::Vec<Words>{bytes}, Words(), to);
#else
  // Beside this number, an f32 has only whole units, which its low bits count.
  const Floats pivot = hn::Set(Tag(), 0x1.8p23F);
  const hn::Rebind<uint8_t, Tag> bytes;
  for (size_t i = 0; i < kVectors; ++i) {
    const auto units = hn::BitCast(HalfAsF32::Words(), hn::Add(values[i], pivot));
    store_lanes(hn::TruncateTo(bytes, units), bytes, to + i * kLanes);
  }
#endif
}

// The payload may start where the elements do.
template <class Format>
HWY_NOINLINE void encode(std::byte* payload, const std::byte* elements, size_t blocks) {
  Scales scales;
  for (size_t run = 0; blocks != 0; blocks -= run) {
    run = std::min(blocks, Scales::kMost);
    for (size_t i = 0; i < run; i += kLanes) {
      const std::byte* const first = elements + i * kDecodedBytes<Format>;
      // A constant count leaves no branches.
      const auto largest = run - i >= kLanes ? largest_of<Format, kLanes>(first, kLanes)
                                             : largest_of<Format, kLanes>(first, run - i);
      hn::StoreU(largest, Words(), &scales.bits[i]);
    }
    for (size_t i = 0; i < run; i += kLanes) scales.derive(i);
#pragma GCC unroll 2
    for (size_t i = 0; i < run; ++i) {
      // Memory would idle during this pass, and a rank goes on to what follows in its tensor.
      for (size_t line = 0; line < kDecodedBytes<Format>; line += 64) {
        fetch(elements, run * kDecodedBytes<Format> + line);
      }
      const Floats reciprocal = hn::Set(Tag(), scales.reciprocals[i]);
      Floats values[kVectors];
      for (size_t v = 0; v < kVectors; ++v) {
        values[v] = hn::Mul(Format::load(elements + v * kVectorBytes<Format>), reciprocal);
      }
      const auto scale = static_cast<uint16_t>(scales.bits[i]);
      wire::store(payload, scale);
      if (HWY_LIKELY(scale != kNanScale)) {
        store_values(values, payload + kScaleBytes);
      } else {
        std::memset(payload + kScaleBytes, 0, wire::kBlockElements);
      }
      elements += kDecodedBytes<Format>;
      payload += wire::kBlockBytes;
    }
  }
}

HWY_INLINE Floats load_scale(const std::byte* block) {
#if HWY_TARGET == HWY_SCALAR
  const auto bits = hn::Set(Words(), wire::load<uint16_t>(block));
#else
  const hn::Repartition<uint16_t, Tag> halves;
  const auto bits = hn::BitCast(Words(), hn::Set(halves, wire::load<uint16_t>(block)));
#endif
  return hn::BitCast(Tag(), hn::ShiftLeft<16>(bits));
}

HWY_INLINE Floats load_values(const std::byte* block, size_t vector) {
  const auto bytes = load_lanes(hn::Rebind<int8_t, Tag>(), block + kScaleBytes + vector * kLanes);
  return hn::ConvertTo(Tag(), hn::PromoteTo(Words(), bytes));
}

template <class Format>
HWY_NOINLINE void decode(std::byte* HWY_RESTRICT elements, const std::byte* HWY_RESTRICT payload,
                         size_t blocks) {
  for (; blocks != 0; --blocks, payload += wire::kBlockBytes) {
    const Floats scale = load_scale(payload);
    for (size_t v = 0; v < kVectors; v += 2, elements += 2 * kVectorBytes<Format>) {
      store_two<Format>(hn::Mul(load_values(payload, v), scale),
                        hn::Mul(load_values(payload, v + 1), scale), elements);
    }
  }
}

// Scales have the range of f32, so an average needs headroom, as with bf16.
template <bool kAverage, bool kFirst>
void step(std::byte* HWY_RESTRICT sums, const std::byte* HWY_RESTRICT input, size_t blocks,
          [[maybe_unused]] uint32_t weight) {
  for (; blocks != 0; --blocks, input += wire::kBlockBytes) {
    Floats scale = load_scale(input);
    if constexpr (kAverage) {
      scale = hn::Mul(scale, hn::Set(Tag(), static_cast<float>(weight) * kHeadroom));
    }
    for (size_t v = 0; v < kVectors; ++v, sums += kVectorBytes<F32>) {
      const Floats term = hn::Mul(load_values(input, v), scale);
      F32::store(kFirst ? term : hn::Add(F32::load(sums), term), sums);
    }
  }
}

template <bool kAverage>
void finish(std::byte* sums, size_t blocks, [[maybe_unused]] uint32_t total_weight) {
  if constexpr (kAverage) {
    // Dividing each sum would be slower, and gain a bit that the encoding drops.
    const Floats factor = hn::Set(Tag(), 1 / (static_cast<float>(total_weight) * kHeadroom));
#pragma GCC unroll 4
    for (size_t at = 0; at < blocks * kDecodedBytes<F32>; at += kVectorBytes<F32>) {
      F32::store(hn::Mul(F32::load(sums + at), factor), sums + at);
    }
  }
  encode<F32>(sums, sums, blocks);
}

template <bool kAverage>
inline constexpr Kernel kKernel = {step<kAverage, true>,
                                   step<kAverage, false>,
                                   finish<kAverage>,
                                   {1, wire::kBlockBytes, kDecodedBytes<F32>}};

}  // namespace weir::reduce::HWY_NAMESPACE::int8
HWY_AFTER_NAMESPACE();

#endif
