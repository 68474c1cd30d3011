// Element types, operations and collectives, with their values on the wire.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weir::wire {

enum class Dtype : uint8_t { kF32, kF64, kF16, kBf16, kI8, kU8, kI32, kI64 };
enum class Op : uint8_t { kSum, kAvg, kMin, kMax, kProd };
enum class Collective : uint8_t {
  kAllreduce,
  kBroadcast,
  kReduce,
  kAllgather,
  kReduceScatter,
  kBarrier,
};
// How the elements of a caller's buffer are represented in a payload.
enum class Encoding : uint8_t { kNative, kBf16, kInt8 };

inline constexpr std::array<std::string_view, 8> kDtypeNames = {"f32", "f64", "f16", "bf16",
                                                                "i8",  "u8",  "i32", "i64"};
inline constexpr std::array<std::string_view, 5> kOpNames = {"sum", "avg", "min", "max", "prod"};
inline constexpr std::array<std::string_view, 6> kCollectiveNames = {
    "allreduce", "broadcast", "reduce", "allgather", "reduce_scatter", "barrier"};
inline constexpr std::array<std::string_view, 3> kEncodingNames = {"off", "bf16", "int8"};

constexpr std::string_view name(Dtype dtype) { return kDtypeNames[static_cast<size_t>(dtype)]; }
constexpr std::string_view name(Op op) { return kOpNames[static_cast<size_t>(op)]; }
constexpr std::string_view name(Collective collective) {
  return kCollectiveNames[static_cast<size_t>(collective)];
}

constexpr std::string_view name(Encoding encoding) {
  return kEncodingNames[static_cast<size_t>(encoding)];
}

// Whether each rank has its own part of the tensor.
constexpr bool is_sharded(Collective collective) {
  return collective == Collective::kAllgather || collective == Collective::kReduceScatter;
}

constexpr bool has_root(Collective collective) {
  return collective == Collective::kBroadcast || collective == Collective::kReduce;
}

constexpr bool reduces(Collective collective) {
  return collective == Collective::kAllreduce || collective == Collective::kReduce ||
         collective == Collective::kReduceScatter;
}

constexpr uint32_t element_bytes(Dtype dtype) {
  constexpr std::array<uint8_t, 8> kBytes = {4, 8, 2, 2, 1, 1, 4, 8};
  return kBytes[static_cast<size_t>(dtype)];
}

constexpr bool is_float(Dtype dtype) { return dtype <= Dtype::kBf16; }

// The room that one element takes in a slot while it is being reduced.
constexpr uint32_t accumulator_bytes(Dtype dtype, Op op) {
  if (dtype == Dtype::kF16 || dtype == Dtype::kBf16) return 4;
  if (op != Op::kAvg) return element_bytes(dtype);
  return element_bytes(dtype) == 1 ? 4 : 2 * element_bytes(dtype);
}

// An int8 block is a bf16 scale, and then a signed byte for each element.
inline constexpr uint32_t kBlockElements = 32;
inline constexpr uint32_t kBlockBytes = sizeof(uint16_t) + kBlockElements;

constexpr bool can_encode(Dtype dtype, Encoding encoding) {
  if (encoding == Encoding::kBf16) return dtype == Dtype::kF32;
  if (encoding == Encoding::kInt8) return is_float(dtype) && dtype != Dtype::kF64;
  return encoding == Encoding::kNative;
}

constexpr uint64_t encoded_bytes(Dtype dtype, Encoding encoding, uint64_t count) {
  if (encoding == Encoding::kNative) return count * element_bytes(dtype);
  if (encoding == Encoding::kBf16) return count * element_bytes(Dtype::kBf16);
  return (count + kBlockElements - 1) / kBlockElements * kBlockBytes;
}

}  // namespace weir::wire
