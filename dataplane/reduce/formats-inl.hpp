// Moves vectors between memory, in an element type, and registers, in the type that sums it.
// Highway compiles this once for each instruction set, which is why the guard toggles.
#if defined(WEIR_REDUCE_FORMATS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_REDUCE_FORMATS_INL
#undef WEIR_REDUCE_FORMATS_INL
#else
#define WEIR_REDUCE_FORMATS_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace weir::reduce::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's own loads and stores want a pointer that is aligned for one lane.
template <class D>
HWY_INLINE hn::Vec<D> load_lanes(D d, const std::byte* from) {
#if HWY_TARGET == HWY_SCALAR
  hn::TFromD<D> lane;
  std::memcpy(&lane, from, sizeof lane);
  return hn::Set(d, lane);
#else
  const hn::Repartition<uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from)));
#endif
}

template <class D>
HWY_INLINE void store_lanes(hn::Vec<D> lanes, D /*d*/, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
  const hn::TFromD<D> lane = hn::GetLane(lanes);
  std::memcpy(to, &lane, sizeof lane);
#else
  const hn::Repartition<uint8_t, D> bytes;
  hn::StoreU(hn::BitCast(bytes, lanes), bytes, reinterpret_cast<uint8_t*>(to));
#endif
}

// A format names its Element in memory and its Tag in registers, and converts with load and store.
template <class T>
struct Native {
  using Element = T;
  using Tag = hn::ScalableTag<T>;

  static HWY_INLINE hn::Vec<Tag> load(const std::byte* from) { return load_lanes(Tag(), from); }
  static HWY_INLINE void store(hn::Vec<Tag> lanes, std::byte* to) { store_lanes(lanes, Tag(), to); }
};

using F32 = Native<float>;

struct F32AsF64 {
  using Element = float;
  using Tag = hn::ScalableTag<double>;
  using Narrow = hn::Rebind<float, Tag>;

  static HWY_INLINE hn::Vec<Tag> load(const std::byte* from) {
    return hn::PromoteTo(Tag(), load_lanes(Narrow(), from));
  }

  static HWY_INLINE void store(hn::Vec<Tag> lanes, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
    // Highway's scalar demotion turns infinity into the largest finite value.
    store_lanes(hn::Set(Narrow(), static_cast<float>(hn::GetLane(lanes))), Narrow(), to);
#else
    store_lanes(hn::DemoteTo(Narrow(), lanes), Narrow(), to);
#endif
  }
};

// What the two 16-bit formats share.
struct HalfAsF32 {
  using Element = uint16_t;
  using Tag = hn::ScalableTag<float>;
  using Words = hn::RebindToUnsigned<Tag>;
  using Halves = hn::Rebind<uint16_t, Tag>;

  static HWY_INLINE hn::Vec<Words> word(uint32_t bits) { return hn::Set(Words(), bits); }

  static HWY_INLINE hn::Vec<Words> load_bits(const std::byte* from) {
    return hn::PromoteTo(Words(), load_lanes(Halves(), from));
  }

  static HWY_INLINE void store_bits(hn::Vec<Words> bits, std::byte* to) {
    const auto as_signed = hn::BitCast(hn::RebindToSigned<Tag>(), bits);
    store_lanes(hn::DemoteTo(Halves(), as_signed), Halves(), to);
  }

  // Drops the low bits, rounding to nearest and a tie to even.
  template <int kDropped>
  static HWY_INLINE hn::Vec<Words> round_off(hn::Vec<Words> bits) {
    const auto odd = hn::And(hn::ShiftRight<kDropped>(bits), word(1));
    const auto nearly_half = word((1U << (kDropped - 1)) - 1);
    return hn::ShiftRight<kDropped>(hn::Add(hn::Add(bits, nearly_half), odd));
  }
};

// Highway's own demotion truncates. Rounding is half the work on two vectors at once, so this
// format has no store for one.
struct Bf16AsF32 : HalfAsF32 {
  static HWY_INLINE hn::Vec<Tag> load(const std::byte* from) {
#if HWY_TARGET == HWY_AVX2
    // The load itself fills both halves of the register, so one shuffle does the rest.
    const hn::Repartition<uint8_t, Tag> bytes;
    const auto order = hn::Add(hn::Mul(hn::Iota(Words(), 0), word(0x02020000)), word(0x01008080));
    const auto twice = hn::LoadDup128(bytes, reinterpret_cast<const uint8_t*>(from));
    return hn::BitCast(Tag(), hn::TableLookupBytesOr0(twice, hn::BitCast(bytes, order)));
#else
    return hn::BitCast(Tag(), hn::ShiftLeft<16>(load_bits(from)));
#endif
  }

  // A NaN must have zeros in its low 16 bits, as it has after any arithmetic on bf16 values.
  static HWY_INLINE void store_two(hn::Vec<Tag> first, hn::Vec<Tag> second, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
    store_bits(round_off<16>(hn::BitCast(Words(), first)), to);
    store_bits(round_off<16>(hn::BitCast(Words(), second)), to + sizeof(Element));
#else
    const hn::Repartition<uint16_t, Tag> d;
    const auto a = hn::BitCast(d, hn::Add(hn::BitCast(Words(), first), word(0x8000)));
    const auto b = hn::BitCast(d, hn::Add(hn::BitCast(Words(), second), word(0x8000)));
#if HWY_TARGET == HWY_AVX2
    // Shuffles that stay inside a half of the register are cheaper. The order is restored below.
    const __m256i apart = _mm256_setr_epi64x(0x0d0c090805040100, 0x0f0e0b0a07060302,
                                             0x0d0c090805040100, 0x0f0e0b0a07060302);
    const __m256i a_apart = _mm256_shuffle_epi8(a.raw, apart);
    const __m256i b_apart = _mm256_shuffle_epi8(b.raw, apart);
    const hn::Vec<decltype(d)> low{_mm256_unpacklo_epi64(a_apart, b_apart)};
    const hn::Vec<decltype(d)> high{_mm256_unpackhi_epi64(a_apart, b_apart)};
#else
    const auto low = hn::ConcatEven(d, b, a);
    const auto high = hn::ConcatOdd(d, b, a);
#endif
    auto rounded = ties_to_even(high, low);
#if HWY_TARGET == HWY_AVX2
    rounded.raw = _mm256_permute4x64_epi64(rounded.raw, _MM_SHUFFLE(3, 1, 2, 0));
#endif
    store_lanes(rounded, d, to);
#endif
  }

  // Takes the halves of f32 values to which 0x8000 was added. That has rounded ties up, and left
  // them no low bits.
  template <class V>
  static HWY_INLINE V ties_to_even(V high, V low) {
    const hn::DFromV<V> d;
    return hn::And(high, hn::Or(hn::Min(low, hn::Set(d, 1)), hn::Set(d, 0xfffe)));
  }
};

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR)

struct F16AsF32 : HalfAsF32 {
  using Narrow = hn::Rebind<hwy::float16_t, Tag>;

  static HWY_INLINE hn::Vec<Tag> load(const std::byte* from) {
    return hn::PromoteTo(Tag(), hn::BitCast(Narrow(), load_lanes(Halves(), from)));
  }

  static HWY_INLINE void store(hn::Vec<Tag> lanes, std::byte* to) {
    store_lanes(hn::BitCast(Halves(), hn::DemoteTo(Narrow(), lanes)), Halves(), to);
  }
};

#else

// With no instruction for it, Highway's conversion knows neither infinity nor NaN.
struct F16AsF32 : HalfAsF32 {
  static constexpr uint32_t kSign = 0x8000;
  static constexpr uint32_t kInfinity = 0x7c00;
  static constexpr uint32_t kQuietNan = 0x7e00;
  static constexpr int kFewerBits = 13;
  static constexpr uint32_t kBiasGap = 112;

  static HWY_INLINE hn::Vec<Tag> load(const std::byte* from) {
    const auto half = load_bits(from);
    const auto magnitude = hn::AndNot(word(kSign), half);
    const auto moved = hn::ShiftLeft<kFewerBits>(magnitude);
    // Multiplying corrects the exponent's bias, for denormals too.
    const auto finite = hn::Mul(hn::BitCast(Tag(), moved), hn::Set(Tag(), 0x1p112F));
    const auto bits = hn::IfThenElse(hn::Lt(magnitude, word(kInfinity)),
                                     hn::BitCast(Words(), finite), hn::Or(moved, word(0x7f800000)));
    return hn::BitCast(Tag(), hn::Or(bits, hn::ShiftLeft<16>(hn::And(half, word(kSign)))));
  }

  static HWY_INLINE void store(hn::Vec<Tag> lanes, std::byte* to) {
    const auto magnitude = hn::Abs(lanes);
    const auto rebiased = hn::Sub(hn::BitCast(Words(), magnitude), word(kBiasGap << 23));
    const auto normal = hn::Min(round_off<kFewerBits>(rebiased), word(kInfinity));
    // The last place of 0.5 in f32 is the smallest f16 denormal, so adding it does the rounding.
    const auto pivot = hn::Set(Tag(), 0.5F);
    const auto denormal =
        hn::Sub(hn::BitCast(Words(), hn::Add(magnitude, pivot)), hn::BitCast(Words(), pivot));
    const auto tiny = hn::RebindMask(Words(), hn::Lt(magnitude, hn::Set(Tag(), 0x1p-14F)));
    const auto is_nan = hn::RebindMask(Words(), hn::IsNaN(lanes));
    const auto half =
        hn::IfThenElse(is_nan, word(kQuietNan), hn::IfThenElse(tiny, denormal, normal));
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(Words(), lanes)), word(kSign));
    store_bits(hn::Or(half, sign), to);
  }
};

#endif

template <class Format, class V>
HWY_INLINE void store_two(V first, V second, std::byte* to) {
  if constexpr (std::is_same_v<Format, Bf16AsF32>) {
    Format::store_two(first, second, to);
  } else {
    Format::store(first, to);
    Format::store(second, to + hn::MaxLanes(hn::DFromV<V>()) * sizeof(typename Format::Element));
  }
}

template <class V>
HWY_INLINE V with_canonical_nan(V lanes) {
  const V nan = hn::Set(hn::DFromV<V>(), std::numeric_limits<hn::TFromV<V>>::quiet_NaN());
  return hn::IfThenElse(hn::IsNaN(lanes), nan, lanes);
}

}  // namespace weir::reduce::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
