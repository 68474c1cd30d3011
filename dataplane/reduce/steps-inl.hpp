// The loops that take one input into an accumulator, by a rule.
#if defined(WEIR_REDUCE_STEPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_REDUCE_STEPS_INL
#undef WEIR_REDUCE_STEPS_INL
#else
#define WEIR_REDUCE_STEPS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "dataplane/reduce/rules-inl.hpp"
#include "dataplane/wire/roce/icrc_parts.hpp"

HWY_BEFORE_NAMESPACE();
namespace weir::reduce::HWY_NAMESPACE {

// The address may lie beyond the buffer.
HWY_INLINE void fetch(const std::byte* buffer, size_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(buffer) + offset));
}

template <class Rule, bool kFirst>
HWY_INLINE void step_block(std::byte* sums, const std::byte* values, uint32_t weight) {
  if constexpr (kFirst) {
    Rule::start(sums, values, weight);
  } else {
    Rule::fold(sums, values, weight);
  }
}

template <class Rule, bool kFirst>
HWY_NOINLINE void step(std::byte* HWY_RESTRICT accumulator, const std::byte* HWY_RESTRICT input,
                       size_t count, uint32_t weight) {
  constexpr Shape kShape = Rule::kShape;
  static_assert(kShape.elements * kShape.accumulator_bytes <= kMaxBlockBytes);
  const size_t whole = count - count % kShape.elements;
#pragma GCC unroll 4
  for (size_t i = 0; i < whole; i += kShape.elements) {
    step_block<Rule, kFirst>(accumulator + i * kShape.accumulator_bytes,
                             input + i * kShape.element_bytes, weight);
  }
  if (whole == count) return;
  if constexpr (kReorders<Rule>) {
    step<typename Rule::Tail, kFirst>(accumulator + whole * kShape.accumulator_bytes,
                                      input + whole * kShape.element_bytes, count - whole, weight);
  } else {
    step_tail(step<Rule, kFirst>, Rule::kShape, accumulator, input, count, weight);
  }
}

}  // namespace weir::reduce::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Highway's targets do not have VPCLMULQDQ, so this part names its own.
namespace weir::reduce::HWY_NAMESPACE {

#if defined(__x86_64__) && HWY_TARGET <= HWY_AVX2

using wire::icrc_parts::WideFold;

inline bool can_compute_icrc() { return WideFold::is_supported(); }

template <class Rule, bool kFirst>
[[gnu::target(HWY_TARGET_STR ",vpclmulqdq")]] void step_with_icrc(
    std::byte* HWY_RESTRICT accumulator, const std::byte* HWY_RESTRICT input, size_t count,
    uint32_t weight, IcrcJob& job) {
  constexpr Shape kShape = Rule::kShape;
  constexpr size_t kStepBytes = WideFold::kStepBytes;
  constexpr size_t kStepElements = kStepBytes / kShape.element_bytes;
  constexpr size_t kSumBytes = kStepElements * kShape.accumulator_bytes;
  static_assert(IcrcJob::kLeastBytes == wire::kIcrcHeadersBytes + WideFold::kFirstBytes);

  const std::byte* const packet = job.covered.data();
  WideFold crc(wire::icrc_parts::fold_headers(packet), packet + wire::kIcrcHeadersBytes);
  const wire::Bytes rest = job.covered.subspan(IcrcJob::kLeastBytes);
  const std::byte* const upcoming = job.upcoming;
  const size_t steps = std::min(count / kStepElements, rest.size() / kStepBytes);
  // The CRC fills the processor's window, so it would not reach the sums' misses early enough.
  const uintptr_t sums_ahead =
      job.next_sums == nullptr
          ? 4 * kSumBytes
          : reinterpret_cast<uintptr_t>(job.next_sums) - reinterpret_cast<uintptr_t>(accumulator);
  size_t at = 0;
  for (; at < steps * kStepBytes; at += kStepBytes) {
    fetch(upcoming, IcrcJob::kLeastBytes + at);
    fetch(upcoming, IcrcJob::kLeastBytes + at + 64);
    for (size_t line = 0; line < kSumBytes; line += 64) fetch(accumulator, sums_ahead + line);
    crc.step(&rest[at]);
#pragma GCC unroll 8
    for (size_t i = 0; i < kStepElements; i += kShape.elements) {
      step_block<Rule, kFirst>(accumulator + i * kShape.accumulator_bytes,
                               input + at + i * kShape.element_bytes, weight);
    }
    accumulator += kSumBytes;
  }
  fetch(upcoming, IcrcJob::kLeastBytes + at);
  fetch(upcoming, IcrcJob::kLeastBytes + at + 64);
  const std::byte* const unsummed = input + at;
  for (; at + kStepBytes <= rest.size(); at += kStepBytes) crc.step(&rest[at]);
  job.state = wire::icrc_parts::finish_wide(crc.joined(), rest.subspan(at));
  step<Rule, kFirst>(accumulator, unsummed, count - steps * kStepElements, weight);
}

template <class Rule>
constexpr void add_icrc(Kernel& kernel) {
  kernel.start_with_icrc = step_with_icrc<Rule, true>;
  kernel.fold_with_icrc = step_with_icrc<Rule, false>;
}

#else

inline bool can_compute_icrc() { return false; }

template <class Rule>
constexpr void add_icrc(Kernel& /*kernel*/) {}

#endif

}  // namespace weir::reduce::HWY_NAMESPACE

#endif
