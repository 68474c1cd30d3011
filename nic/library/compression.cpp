#include "nic/library/compression.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"
#include "dataplane/reduce/codec.hpp"
#include "dataplane/reduce/default_floats.hpp"
#include "nic/protocol/call/operation.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

using wire::Encoding;

// A smaller call waits for its round trip, and not for its bytes. It also often holds counters.
constexpr uint64_t kLeastCompressedBytes = uint64_t{64} << 10;
constexpr int kFormatShift = 24;
constexpr int kNoFormat = 0x7f;

Encoding encoding_for(std::string_view function, const wire::Call& call, int format) {
  if (format < WEIR_FORMAT_OFF || format > WEIR_FORMAT_INT8) {
    throw Error(WEIR_ERR_ARGUMENT, fmt::format("{}: the format is not a weir_format", function));
  }
  const auto encoding = static_cast<Encoding>(format - WEIR_FORMAT_OFF);
  if (encoding == Encoding::kBf16 && call.dtype == wire::Dtype::kBf16) return Encoding::kNative;
  if (can_encode(call, encoding)) return encoding;
  throw Error(
      WEIR_ERR_ARGUMENT,
      fmt::format("{}: {} compresses only sums and averages of {}, and not the {} of {}", function,
                  name(encoding), encoding == Encoding::kBf16 ? "f32" : "f32, bf16 and f16",
                  name(call.op), name(call.dtype)));
}

}  // namespace

OpWithFormat OpWithFormat::unpack(int packed) {
  if (packed < 0) return {packed};
  return {packed & ((1 << kFormatShift) - 1), packed >> kFormatShift};
}

// What is invalid stays so, for the call to refuse.
int OpWithFormat::pack() const {
  if (op < 0) return op;
  const bool is_format = format >= WEIR_FORMAT_OFF && format <= WEIR_FORMAT_INT8;
  return unpack(op).op | (is_format ? format : kNoFormat) << kFormatShift;
}

weir_format format_of(Encoding encoding) {
  return static_cast<weir_format>(WEIR_FORMAT_OFF + static_cast<int>(encoding));
}

Encoding parse_compression(const Variable& variable) {
  if (!variable) return Encoding::kNative;
  const auto* const found = std::ranges::find(wire::kEncodingNames, variable.lowercase());
  if (found == wire::kEncodingNames.end()) variable.reject("it should be off, bf16 or int8");
  return static_cast<Encoding>(found - wire::kEncodingNames.begin());
}

Encoding choose_encoding(const wire::Call& call, uint16_t world, int format, Encoding of_job) {
  if (format != 0) return encoding_for(name(call.collective), call, format);
  const bool pays = total_bytes(call, world) >= kLeastCompressedBytes;
  return pays && can_encode(call, of_job) ? of_job : Encoding::kNative;
}

void round_with_feedback(void* buffer, float* residual, size_t count, int dtype, int format) {
  constexpr std::string_view kName = "weir_round_with_feedback";
  const auto refuse = [&](std::string_view why) {
    throw Error(WEIR_ERR_ARGUMENT, fmt::format("{}: {}", kName, why));
  };
  if (dtype < 0 || dtype > WEIR_I64) refuse(fmt::format("{} is not a weir_dtype", dtype));
  const wire::Call sum{.count = count, .dtype = static_cast<wire::Dtype>(dtype)};
  const Encoding encoding = encoding_for(kName, sum, format);
  if (encoding == Encoding::kNative) refuse("that format does not round these elements");
  if (count > wire::kMaxCount) refuse(fmt::format("no buffer has {} elements", count));
  if (count != 0 && (buffer == nullptr || residual == nullptr)) refuse("a buffer is null");
  auto* const elements = static_cast<std::byte*>(buffer);
  auto* const left_out = reinterpret_cast<std::byte*>(residual);
  if (overlap({elements, tensor_bytes(sum)}, {left_out, count * sizeof(float)})) {
    refuse("buffer and residual overlap");
  }
  const reduce::DefaultFloats floats;
  reduce::round_with_feedback(sum.dtype, encoding, elements, left_out, count);
}

}  // namespace weir::host
