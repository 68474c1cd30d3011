#include "tools/weir/bench/pattern.hpp"

#include <algorithm>
#include <cmath>

#include "dataplane/reduce/half.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/call.hpp"

namespace weir::bench {
namespace {

using wire::Dtype;
using wire::Op;

constexpr uint64_t kPeriod = 10007;
constexpr uint64_t kLargestInput = 15;
// A compressed sum is rounded by the ranks, by a few levels of aggregators, and into its buffer.
constexpr float kMostRoundings = 6;

// Inputs are small integers, so sums are exact in f32. Products stay exact because only the first 4
// ranks have factors other than 1 and -1.
int64_t input_value(Dtype dtype, Op op, int rank, uint64_t index) {
  uint64_t hash = (index * 4099 + static_cast<uint64_t>(rank) + 1) * 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 >> 40;
  const auto size = static_cast<int64_t>(op != Op::kProd ? hash % (kLargestInput + 1)
                                         : rank < 4      ? 1 + hash % 3
                                                         : 1);
  return dtype != Dtype::kU8 && (hash & 1024) != 0 ? -size : size;
}

double reduced_value(Dtype dtype, Op op, int world, uint64_t index) {
  int64_t result = input_value(dtype, op, 0, index);
  for (int rank = 1; rank < world; ++rank) {
    const int64_t value = input_value(dtype, op, rank, index);
    result = op == Op::kMin    ? std::min(result, value)
             : op == Op::kMax  ? std::max(result, value)
             : op == Op::kProd ? result * value
                               : result + value;
  }
  return static_cast<double>(result) / (op == Op::kAvg ? world : 1);
}

void encode(Dtype dtype, double value, std::byte* to) {
  const auto single = static_cast<float>(value);
  const auto whole = static_cast<int64_t>(value);
  if (dtype == Dtype::kF64) {
    wire::store(to, value);
  } else if (dtype == Dtype::kF32) {
    wire::store(to, single);
  } else if (is_float(dtype)) {
    wire::store(to, dtype == Dtype::kF16 ? reduce::to_f16(single) : reduce::to_bf16(single));
  } else {
    std::memcpy(to, &whole, element_bytes(dtype));
  }
}

float decode(Dtype dtype, const std::byte* from) {
  if (dtype == Dtype::kF32) return wire::load<float>(from);
  return (dtype == Dtype::kF16 ? reduce::from_f16 : reduce::from_bf16)(wire::load<uint16_t>(from));
}

}  // namespace

template <typename Value>
Pattern::Pattern(Dtype dtype, Value value_at)
    : dtype_(dtype), element_bytes_(element_bytes(dtype)), period_(kPeriod * element_bytes_) {
  for (uint64_t i = 0; i < kPeriod; ++i) encode(dtype, value_at(i), &period_[i * element_bytes_]);
}

Pattern Pattern::input(Dtype dtype, Op op, int rank) {
  return {dtype, [=](uint64_t i) { return static_cast<double>(input_value(dtype, op, rank, i)); }};
}

Pattern Pattern::reduced(Dtype dtype, Op op, int world, bool may_be_compressed) {
  Pattern pattern(dtype, [=](uint64_t i) { return reduced_value(dtype, op, world, i); });
  if (may_be_compressed && can_encode({.dtype = dtype, .op = op}, wire::Encoding::kInt8)) {
    // Either format rounds by at most 1/254 of the largest value. The ranks' errors and sums grow
    // with the root of their number, so a wider margin would hide wrong values in a large job.
    const float ranks = static_cast<float>(world);
    const float largest = kLargestInput * std::min(ranks, 4 * std::sqrt(ranks));
    pattern.tolerance_ = kMostRoundings * largest / 254 / (op == Op::kAvg ? ranks : 1);
  }
  return pattern;
}

template <typename Visit>
void Pattern::for_each_run(size_t bytes, uint64_t first, Visit visit) const {
  size_t phase = first % kPeriod * element_bytes_;
  for (size_t done = 0; done < bytes; phase = 0) {
    const size_t run = std::min(bytes - done, period_.size() - phase);
    visit(done, &period_[phase], run);
    done += run;
  }
}

void Pattern::fill(std::span<std::byte> buffer, uint64_t first) const {
  for_each_run(buffer.size(), first, [&](size_t offset, const std::byte* run, size_t bytes) {
    std::memcpy(&buffer[offset], run, bytes);
  });
}

uint64_t Pattern::count_wrong(std::span<const std::byte> buffer, uint64_t first) const {
  uint64_t wrong = 0;
  for_each_run(buffer.size(), first, [&](size_t offset, const std::byte* run, size_t bytes) {
    if (std::memcmp(&buffer[offset], run, bytes) == 0) return;
    for (size_t at = 0; at < bytes; at += element_bytes_) {
      const std::byte* const found = &buffer[offset + at];
      const bool is_right =
          tolerance_ == 0
              ? std::memcmp(found, run + at, element_bytes_) == 0
              : std::abs(decode(dtype_, found) - decode(dtype_, run + at)) <= tolerance_;
      if (!is_right) ++wrong;
    }
  });
  return wrong;
}

}  // namespace weir::bench
