// The codecs are compiled here too, since parsing Highway for each target takes seconds.
#include "dataplane/reduce/kernel.hpp"

#include <array>

#include "dataplane/reduce/block.hpp"
#include "dataplane/reduce/codec.hpp"
#include "dataplane/wire/roce/icrc_parts.hpp"

// Only AVX-512, AVX2, NEON and the baseline: the other targets add nothing that a reduction uses,
// and each costs seconds to compile. Highway keeps a target's bit from release to release, but
// older releases lack the names.
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#else
#define HWY_DISABLED_TARGETS (HWY_NEON - 1)
#endif
// The last resort is then always HWY_SCALAR.
#define HWY_BROKEN_EMU128 1

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dataplane/reduce/kernel.cpp"
#include <hwy/foreach_target.h>
// It must come first.
#include <hwy/highway.h>

#include "dataplane/reduce/codec-inl.hpp"
#include "dataplane/reduce/int8-inl.hpp"
#include "dataplane/reduce/steps-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weir::reduce::HWY_NAMESPACE {
namespace {

using wire::Op;

template <class Rule, bool kCanonical>
void finish(std::byte* accumulator, size_t count, uint32_t total_weight) {
  constexpr Shape kShape = Rule::kShape;
  const size_t whole = count - count % kShape.elements;
#pragma GCC unroll 2
  for (size_t i = 0; i < whole; i += kShape.elements) {
    Rule::template finish<kCanonical>(accumulator + i * kShape.element_bytes,
                                      accumulator + i * kShape.accumulator_bytes, total_weight);
  }
  if (whole == count) return;
  if constexpr (kReorders<Rule>) {
    finish_tail(finish<typename Rule::Tail, kCanonical>, Rule::kShape, accumulator, count,
                total_weight);
  } else {
    finish_tail(finish<Rule, kCanonical>, Rule::kShape, accumulator, count, total_weight);
  }
}

void already_finished(std::byte* /*accumulator*/, size_t /*count*/, uint32_t /*total_weight*/) {}

template <class Rule, bool kCanonical = false>
constexpr Kernel kernel_of() {
  Kernel made = {step<Rule, true>, step<Rule, false>, already_finished, Rule::kShape};
  if constexpr (!kReorders<Rule>) made.group.elements = 1;
  static_assert(Rule::kShape.elements * Rule::kShape.element_bytes <= Shape::kMostInputBytes);
  // An average always has a wider accumulator.
  if constexpr (kCanonical || Rule::kShape.accumulator_bytes != Rule::kShape.element_bytes) {
    made.finish = finish<Rule, kCanonical>;
  }
  return made;
}

using Row = std::array<Kernel, wire::kOpNames.size()>;
using Table = std::array<Row, wire::kDtypeNames.size()>;

template <class Rule, bool kCanonical, bool kWithIcrc>
constexpr Kernel sum_of() {
  Kernel made = kernel_of<Rule, kCanonical>();
  if constexpr (kWithIcrc) add_icrc<Rule>(made);
  return made;
}

template <class Format, class Mean, bool kCanonical, bool kWithIcrc>
constexpr Row float_row() {
  return {sum_of<FloatRule<Format, Op::kSum>, kCanonical, kWithIcrc>(),
          sum_of<Mean, kCanonical, kWithIcrc>(),
          kernel_of<FloatRule<Format, Op::kMin>, kCanonical>(),
          kernel_of<FloatRule<Format, Op::kMax>, kCanonical>(),
          kernel_of<FloatRule<Format, Op::kProd>, kCanonical>()};
}

// Sums and products wrap, which is the same with or without a sign.
template <class T, class Wide>
constexpr Row integer_row() {
  using Unsigned = std::make_unsigned_t<T>;
  // Highway 1.0.3 multiplies neither 8-bit nor 64-bit lanes.
  using Product = std::conditional_t<sizeof(T) == 4, VectorRule<Native<Unsigned>, Op::kProd>,
                                     ElementRule<WrappingProduct<Unsigned>>>;
  return {kernel_of<VectorRule<Native<Unsigned>, Op::kSum>>(),
          kernel_of<ElementRule<IntegerMean<T, Wide>>>(),
          kernel_of<VectorRule<Native<T>, Op::kMin>>(),
          kernel_of<VectorRule<Native<T>, Op::kMax>>(), kernel_of<Product>()};
}

// In the order of wire::Dtype.
template <bool kCanonical, bool kWithIcrc>
constexpr Table kTable = {
    float_row<F32, VectorRule<F32AsF64, Op::kAvg>, kCanonical, kWithIcrc>(),
    float_row<Native<double>, ElementRule<F64Mean>, kCanonical, false>(),
    float_row<F16AsF32, FloatRule<F16AsF32, Op::kAvg>, kCanonical, kWithIcrc>(),
    float_row<Bf16AsF32, FloatRule<Bf16AsF32, Op::kAvg>, kCanonical, false>(),
    integer_row<int8_t, int32_t>(),
    integer_row<uint8_t, int32_t>(),
    integer_row<int32_t, int64_t>(),
    integer_row<int64_t, __int128_t>(),
};

// In the order of wire::Op.
template <bool kCanonical, bool kWithIcrc>
constexpr std::array kBf16SlotSums = {sum_of<EvenOddRule<Op::kSum>, kCanonical, kWithIcrc>(),
                                      sum_of<EvenOddRule<Op::kAvg>, kCanonical, kWithIcrc>()};

template <bool kCanonical, bool kWithIcrc>
const Kernel* look_up(wire::Dtype dtype, Op op, bool is_for_slot) {
  const auto index = static_cast<size_t>(op);
  const auto& slot_sums = kBf16SlotSums<kCanonical, kWithIcrc>;
  if (is_for_slot && dtype == wire::Dtype::kBf16 && index < slot_sums.size()) {
    return &slot_sums[index];
  }
  return &kTable<kCanonical, kWithIcrc>[static_cast<size_t>(dtype)][index];
}

const Kernel* find_kernel(wire::Dtype dtype, Op op, bool reproducible, bool is_for_slot) {
  if (is_for_slot && can_compute_icrc()) {
    return reproducible ? look_up<true, true>(dtype, op, true)
                        : look_up<false, true>(dtype, op, true);
  }
  return reproducible ? look_up<true, false>(dtype, op, is_for_slot)
                      : look_up<false, false>(dtype, op, is_for_slot);
}

const Kernel* find_int8_kernel(Op op) {
  return op == Op::kAvg ? &int8::kKernel<true> : &int8::kKernel<false>;
}

const char* target_name() {
  return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
}

}  // namespace
}  // namespace weir::reduce::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::reduce {

HWY_EXPORT(find_kernel);
HWY_EXPORT(find_int8_kernel);
HWY_EXPORT(find_codec);
HWY_EXPORT(feed_back);
HWY_EXPORT(target_name);

const Kernel& kernel(wire::Dtype dtype, wire::Op op, bool reproducible) {
  return *HWY_DYNAMIC_DISPATCH(find_kernel)(dtype, op, reproducible, false);
}

const Kernel& slot_kernel(wire::Dtype dtype, wire::Op op, bool reproducible,
                          wire::Encoding encoding) {
  if (encoding == wire::Encoding::kInt8) return *HWY_DYNAMIC_DISPATCH(find_int8_kernel)(op);
  if (encoding == wire::Encoding::kBf16) dtype = wire::Dtype::kBf16;
  return *HWY_DYNAMIC_DISPATCH(find_kernel)(dtype, op, reproducible, true);
}

const Codec& codec(wire::Dtype dtype, wire::Encoding encoding) {
  return *HWY_DYNAMIC_DISPATCH(find_codec)(dtype, encoding);
}

void round_with_feedback(wire::Dtype dtype, wire::Encoding encoding, std::byte* elements,
                         std::byte* residual, size_t count) {
  HWY_DYNAMIC_DISPATCH(feed_back)(dtype, encoding, elements, residual, count);
}

std::string_view instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace weir::reduce
#endif
