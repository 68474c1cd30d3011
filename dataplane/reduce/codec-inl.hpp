// The codecs for any number of elements, and error feedback through them.
#if defined(WEIR_REDUCE_CODEC_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_REDUCE_CODEC_INL
#undef WEIR_REDUCE_CODEC_INL
#else
#define WEIR_REDUCE_CODEC_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "dataplane/reduce/codec.hpp"
#include "dataplane/reduce/int8-inl.hpp"
#include "dataplane/reduce/steps-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weir::reduce::HWY_NAMESPACE {

// A rule whose input is f32, and whose accumulator is the same as bf16.
struct NarrowingRule {
  static constexpr Shape kShape = {2 * hn::MaxLanes(F32::Tag()), sizeof(float), sizeof(uint16_t)};

  static HWY_INLINE void start(std::byte* to, const std::byte* from, uint32_t /*weight*/) {
    Bf16AsF32::store_two(with_canonical_nan(F32::load(from)),
                         with_canonical_nan(F32::load(from + sizeof(hn::Vec<F32::Tag>))), to);
  }
};

template <class Rule>
void convert(std::byte* to, const std::byte* from, size_t count) {
  step<Rule, true>(to, from, count, 1);
}

template <class Format>
void encode_int8(std::byte* payload, const std::byte* elements, size_t count) {
  const size_t whole = count / wire::kBlockElements;
  int8::encode<Format>(payload, elements, whole);
  if (const size_t left = count % wire::kBlockElements; left != 0) {
    std::array<std::byte, int8::kDecodedBytes<Format>> padded{};
    std::memcpy(padded.data(), elements + whole * padded.size(),
                left * sizeof(typename Format::Element));
    int8::encode<Format>(payload + whole * wire::kBlockBytes, padded.data(), 1);
  }
}

template <class Format>
void decode_int8(std::byte* elements, const std::byte* payload, size_t count) {
  const size_t whole = count / wire::kBlockElements;
  int8::decode<Format>(elements, payload, whole);
  if (const size_t left = count % wire::kBlockElements; left != 0) {
    std::array<std::byte, int8::kDecodedBytes<Format>> padded;
    int8::decode<Format>(padded.data(), payload + whole * wire::kBlockBytes, 1);
    std::memcpy(elements + whole * padded.size(), padded.data(),
                left * sizeof(typename Format::Element));
  }
}

inline constexpr Codec kBf16Codec = {convert<NarrowingRule>,
                                     convert<FloatRule<Bf16AsF32, wire::Op::kSum>>};
template <class Format>
inline constexpr Codec kInt8Codec = {encode_int8<Format>, decode_int8<Format>};

inline const Codec* find_codec(wire::Dtype dtype, wire::Encoding encoding) {
  if (encoding == wire::Encoding::kBf16) return &kBf16Codec;
  if (dtype == wire::Dtype::kF32) return &kInt8Codec<F32>;
  return dtype == wire::Dtype::kF16 ? &kInt8Codec<F16AsF32> : &kInt8Codec<Bf16AsF32>;
}

// Takes rounded elements from the f32 values that they stand for.
template <class Format>
struct ResidualRule {
  static constexpr Shape kShape = VectorRule<Format, wire::Op::kSum>::kShape;

  static HWY_INLINE void fold(std::byte* exact, const std::byte* elements, uint32_t /*weight*/) {
    const auto rounded = Format::load(elements);
    const auto left_out = hn::Sub(F32::load(exact), rounded);
    F32::store(hn::IfThenElseZero(hn::IsFinite(rounded), left_out), exact);
  }
};

template <class Format>
inline constexpr std::array<Kernel::Step, 2> kFeedbackSteps = {
    step<FloatRule<Format, wire::Op::kSum>, false>, step<ResidualRule<Format>, false>};

inline void feed_back(wire::Dtype dtype, wire::Encoding encoding, std::byte* elements,
                      std::byte* residual, size_t count) {
  const auto [add, subtract] = dtype == wire::Dtype::kF32   ? kFeedbackSteps<F32>
                               : dtype == wire::Dtype::kF16 ? kFeedbackSteps<F16AsF32>
                                                            : kFeedbackSteps<Bf16AsF32>;
  const auto encode = find_codec(wire::Dtype::kF32, encoding)->encode;
  const auto decode = find_codec(dtype, encoding)->decode;
  // A piece stays in the first-level cache through its four passes.
  constexpr size_t kPieceElements = 32 * wire::kBlockElements;
  HWY_ALIGN std::array<std::byte, kPieceElements * sizeof(uint16_t)> payload;
  for (size_t piece = 0; count != 0; count -= piece) {
    piece = std::min(count, kPieceElements);
    add(residual, elements, piece, 1);
    encode(payload.data(), residual, piece);
    decode(elements, payload.data(), piece);
    subtract(residual, elements, piece, 1);
    elements += piece * wire::element_bytes(dtype);
    residual += piece * sizeof(float);
  }
}

}  // namespace weir::reduce::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
