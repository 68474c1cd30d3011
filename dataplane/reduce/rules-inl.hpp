// The arithmetic of each reduction, on one block of elements.
//
// A rule has a kShape, and start, fold and finish for one block. `finish` reads its whole block
// before it writes, because the result may overlap the accumulator.
#if defined(WEIR_REDUCE_RULES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_REDUCE_RULES_INL
#undef WEIR_REDUCE_RULES_INL
#else
#define WEIR_REDUCE_RULES_INL
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <type_traits>

#include "dataplane/reduce/block.hpp"
#include "dataplane/reduce/formats-inl.hpp"
#include "dataplane/wire/weir/types.hpp"

HWY_BEFORE_NAMESPACE();
namespace weir::reduce::HWY_NAMESPACE {

// Weights total at most 4096, so a sum that is scaled by this cannot overflow.
inline constexpr float kHeadroom = 0x1p-12F;

// Unlike the processors' own instructions, these return a NaN from either side and put -0 below +0.
template <class V>
HWY_INLINE V float_min(V a, V b) {
  const auto first = hn::Or(hn::Lt(a, b), hn::IsNaN(a));
  return hn::IfThenElse(hn::Eq(a, b), hn::Or(a, b), hn::IfThenElse(first, a, b));
}

template <class V>
HWY_INLINE V float_max(V a, V b) {
  const auto first = hn::Or(hn::Gt(a, b), hn::IsNaN(a));
  return hn::IfThenElse(hn::Eq(a, b), hn::And(a, b), hn::IfThenElse(first, a, b));
}

// A reduction in whole vectors. An average is a weighted sum, divided at the end.
template <class Format, wire::Op kOp>
struct VectorRule {
  using Tag = typename Format::Tag;
  using Lane = hn::TFromD<Tag>;
  using Vector = hn::Vec<Tag>;

  static constexpr Shape kShape = {hn::MaxLanes(Tag()), sizeof(typename Format::Element),
                                   sizeof(Lane)};
  static constexpr bool kFloat = std::is_floating_point_v<Lane>;

  static HWY_INLINE void start(std::byte* accumulator, const std::byte* input, uint32_t weight) {
    store_lanes(weighted(Format::load(input), weight), Tag(), accumulator);
  }

  static HWY_INLINE void fold(std::byte* accumulator, const std::byte* input, uint32_t weight) {
    const Vector term = weighted(Format::load(input), weight);
    store_lanes(combine(load_lanes(Tag(), accumulator), term), Tag(), accumulator);
  }

  template <bool kCanonical>
  static HWY_INLINE void finish(std::byte* result, const std::byte* accumulator, uint32_t total) {
    Format::store(finished<kCanonical>(accumulator, total), result);
  }

  template <bool kCanonical>
  static HWY_INLINE Vector finished(const std::byte* accumulator, [[maybe_unused]] uint32_t total) {
    Vector lanes = load_lanes(Tag(), accumulator);
    if constexpr (kOp == wire::Op::kAvg) lanes = hn::Div(lanes, factor(total));
    if constexpr (kCanonical) lanes = with_canonical_nan(lanes);
    return lanes;
  }

  static HWY_INLINE Vector weighted(Vector values, [[maybe_unused]] uint32_t weight) {
    if constexpr (kOp == wire::Op::kAvg) values = hn::Mul(values, factor(weight));
    return values;
  }

 private:
  // bf16 has the range of f32, so it needs headroom; its 16 spare bits keep the scaling exact.
  static HWY_INLINE Vector factor(uint32_t weight) {
    const Lane scale = std::is_same_v<Format, Bf16AsF32> ? kHeadroom : 1;
    return hn::Set(Tag(), static_cast<Lane>(weight) * scale);
  }

  static HWY_INLINE Vector combine(Vector a, Vector b) {
    if constexpr (kOp == wire::Op::kSum || kOp == wire::Op::kAvg) {
      return hn::Add(a, b);
    } else if constexpr (kOp == wire::Op::kProd) {
      return hn::Mul(a, b);
    } else if constexpr (kFloat) {
      return kOp == wire::Op::kMin ? float_min(a, b) : float_max(a, b);
    } else {
      return kOp == wire::Op::kMin ? hn::Min(a, b) : hn::Max(a, b);
    }
  }
};

// The same on two vectors at a time, for a format that stores them together.
template <class Format, wire::Op kOp>
struct PairRule {
  using One = VectorRule<Format, kOp>;

  static constexpr Shape kShape = {2 * One::kShape.elements, One::kShape.element_bytes,
                                   One::kShape.accumulator_bytes};
  static constexpr size_t kSecondInput = One::kShape.elements * kShape.element_bytes;
  static constexpr size_t kSecondSums = One::kShape.elements * kShape.accumulator_bytes;

  static HWY_INLINE void start(std::byte* accumulator, const std::byte* input, uint32_t weight) {
    One::start(accumulator, input, weight);
    One::start(accumulator + kSecondSums, input + kSecondInput, weight);
  }

  static HWY_INLINE void fold(std::byte* accumulator, const std::byte* input, uint32_t weight) {
    One::fold(accumulator, input, weight);
    One::fold(accumulator + kSecondSums, input + kSecondInput, weight);
  }

  template <bool kCanonical>
  static HWY_INLINE void finish(std::byte* result, const std::byte* accumulator, uint32_t total) {
    Format::store_two(One::template finished<kCanonical>(accumulator, total),
                      One::template finished<kCanonical>(accumulator + kSecondSums, total), result);
  }
};

template <class Format, wire::Op kOp>
using FloatRule = std::conditional_t<std::is_same_v<Format, Bf16AsF32>, PairRule<Format, kOp>,
                                     VectorRule<Format, kOp>>;

#if HWY_TARGET == HWY_SCALAR

template <wire::Op kOp>
using EvenOddRule = PairRule<Bf16AsF32, kOp>;

#else

// A sum of bf16 whose accumulator has a vector of even elements, and then one of odd elements. Each
// stays in its lane from the input to the result, so nothing is shuffled.
template <wire::Op kOp>
struct EvenOddRule {
  using Tail = PairRule<Bf16AsF32, kOp>;  // For fewer elements than a block.
  using One = typename Tail::One;
  using Tag = typename One::Tag;
  using Words = Bf16AsF32::Words;

  static constexpr Shape kShape = Tail::kShape;

  static HWY_INLINE void start(std::byte* accumulator, const std::byte* input, uint32_t weight) {
    const auto both = load_lanes(Words(), input);
    F32::store(even(both, weight), accumulator);
    F32::store(odd(both, weight), accumulator + Tail::kSecondSums);
  }

  static HWY_INLINE void fold(std::byte* accumulator, const std::byte* input, uint32_t weight) {
    const auto both = load_lanes(Words(), input);
    std::byte* const odd_sums = accumulator + Tail::kSecondSums;
    F32::store(hn::Add(F32::load(accumulator), even(both, weight)), accumulator);
    F32::store(hn::Add(F32::load(odd_sums), odd(both, weight)), odd_sums);
  }

  template <bool kCanonical>
  static HWY_INLINE void finish(std::byte* result, const std::byte* accumulator, uint32_t total) {
    const hn::Repartition<uint16_t, Tag> d;
    const auto half = Bf16AsF32::word(0x8000);
    const auto evens = One::template finished<kCanonical>(accumulator, total);
    const auto odds = One::template finished<kCanonical>(accumulator + Tail::kSecondSums, total);
    const auto a = hn::Add(hn::BitCast(Words(), evens), half);
    const auto b = hn::Add(hn::BitCast(Words(), odds), half);
    const auto high = hn::OddEven(hn::BitCast(d, b), hn::BitCast(d, hn::ShiftRight<16>(a)));
    const auto low = hn::OddEven(hn::BitCast(d, hn::ShiftLeft<16>(b)), hn::BitCast(d, a));
    store_lanes(Bf16AsF32::ties_to_even(high, low), d, result);
  }

 private:
  static HWY_INLINE hn::Vec<Tag> even(hn::Vec<Words> both, uint32_t weight) {
    return One::weighted(hn::BitCast(Tag(), hn::ShiftLeft<16>(both)), weight);
  }
  static HWY_INLINE hn::Vec<Tag> odd(hn::Vec<Words> both, uint32_t weight) {
    return One::weighted(hn::BitCast(Tag(), hn::And(both, Bf16AsF32::word(0xffff0000))), weight);
  }
};

#endif

// Whether a rule's accumulator has the elements of a block in another order.
template <class Rule>
inline constexpr bool kReorders = requires {
  typename Rule::Tail;
};

// The rest is written for one element, and left to the compiler to vectorise where it can.
template <class Scalar>
struct ElementRule {
  using Element = typename Scalar::Element;
  using Sum = typename Scalar::Sum;

  static constexpr Shape kShape = {1, sizeof(Element), sizeof(Sum)};

  static HWY_INLINE void start(std::byte* accumulator, const std::byte* input, uint32_t weight) {
    write(Scalar::take(read<Element>(input), weight), accumulator);
  }

  static HWY_INLINE void fold(std::byte* accumulator, const std::byte* input, uint32_t weight) {
    const Sum taken = Scalar::take(read<Element>(input), weight);
    write(Scalar::combine(read<Sum>(accumulator), taken), accumulator);
  }

  template <bool kCanonical>
  static HWY_INLINE void finish(std::byte* result, const std::byte* accumulator, uint32_t total) {
    Element value = Scalar::result(read<Sum>(accumulator), total);
    if constexpr (kCanonical) {
      if (std::isnan(value)) value = std::numeric_limits<Element>::quiet_NaN();
    }
    write(value, result);
  }

 private:
  template <class T>
  static HWY_INLINE T read(const std::byte* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }

  template <class T>
  static HWY_INLINE void write(T value, std::byte* to) {
    std::memcpy(to, &value, sizeof value);
  }
};

template <class Unsigned>
struct WrappingProduct {
  using Element = Unsigned;
  using Sum = Unsigned;

  static HWY_INLINE Sum take(Element value, uint32_t /*weight*/) { return value; }
  static HWY_INLINE Sum combine(Sum a, Sum b) { return static_cast<Sum>(a * b); }
  static HWY_INLINE Element result(Sum product, uint32_t /*total*/) { return product; }
};

template <class Integer, class Wide>
struct IntegerMean {
  using Element = Integer;
  using Sum = Wide;

  static HWY_INLINE Sum take(Element value, uint32_t weight) {
    return value * static_cast<Sum>(weight);
  }
  static HWY_INLINE Sum combine(Sum a, Sum b) { return a + b; }
  static HWY_INLINE Element result(Sum sum, uint32_t total) {
    return static_cast<Element>(sum / static_cast<Sum>(total));
  }
};

// No type is wider than f64. The plain sum keeps denormals, and the scaled one cannot overflow.
struct F64Mean {
  using Element = double;
  struct Sum {
    double plain;
    double scaled;
  };

  static HWY_INLINE Sum take(double value, uint32_t weight) {
    return {value * weight, value * (weight * double{kHeadroom})};
  }
  static HWY_INLINE Sum combine(Sum a, Sum b) { return {a.plain + b.plain, a.scaled + b.scaled}; }
  static HWY_INLINE double result(Sum sum, uint32_t total) {
    return std::isfinite(sum.plain) ? sum.plain / total : sum.scaled / (total * double{kHeadroom});
  }
};

}  // namespace weir::reduce::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
