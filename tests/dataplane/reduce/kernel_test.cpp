#include "dataplane/reduce/kernel.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "dataplane/wire/roce/icrc.hpp"
#include "tests/dataplane/reduce/reference.hpp"
#include "tests/dataplane/reduce/targets.hpp"

namespace weir::reduce {
namespace {

using reference::Bits;
using wire::Dtype;
using wire::Op;
using Tensor = std::vector<Bits>;
using Weights = std::vector<uint32_t>;

constexpr std::array kFloats = {Dtype::kF32, Dtype::kF64, Dtype::kF16, Dtype::kBf16};
constexpr std::array kDtypes = {Dtype::kF32, Dtype::kF64, Dtype::kF16, Dtype::kBf16,
                                Dtype::kI8,  Dtype::kU8,  Dtype::kI32, Dtype::kI64};
constexpr std::array kOps = {Op::kSum, Op::kAvg, Op::kMin, Op::kMax, Op::kProd};
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::byte kGuard{0xa5};
constexpr size_t kGuardBytes = 64;

Bits all_ones(Dtype dtype) { return ~Bits{0} >> (64 - 8 * wire::element_bytes(dtype)); }

// A slot's kernel is used unless `is_portable`. Each input is taken in two parts. Both buffers
// start `offset` bytes into their allocation. An input ends where its allocation does, so that ASan
// sees a read beyond it.
Tensor run(Dtype dtype, Op op, bool reproducible, const std::vector<Tensor>& inputs,
           const Weights& weights, size_t offset = 0, bool is_portable = false) {
  const Kernel& chosen =
      is_portable ? kernel(dtype, op, reproducible) : slot_kernel(dtype, op, reproducible);
  EXPECT_TRUE(!is_portable || chosen.group.elements == 1);
  const size_t count = inputs[0].size();
  const size_t size = wire::element_bytes(dtype);
  const size_t room = count * wire::accumulator_bytes(dtype, op);
  std::vector<std::byte> slot(offset + room + kGuardBytes, kGuard);
  std::vector<std::byte> packet(offset + count * size);
  std::byte* const accumulator = slot.data() + offset;
  for (size_t rank = 0; rank < inputs.size(); ++rank) {
    for (size_t i = 0; i < count; ++i)
      std::memcpy(&packet[offset + i * size], &inputs[rank][i], size);
    const Kernel::Step step = rank == 0 ? chosen.start : chosen.fold;
    const size_t cut = count / (rank + 1) / chosen.group.elements * chosen.group.elements;
    step(accumulator, packet.data() + offset, cut, weights[rank]);
    step(accumulator + cut * chosen.group.accumulator_bytes,
         packet.data() + offset + cut * chosen.group.element_bytes, count - cut, weights[rank]);
  }
  chosen.finish(accumulator, count, std::accumulate(weights.begin(), weights.end(), 0U));

  Tensor result(count);
  for (size_t i = 0; i < count; ++i) std::memcpy(&result[i], accumulator + i * size, size);
  std::fill_n(accumulator, room, kGuard);
  EXPECT_EQ(std::ranges::count(slot, kGuard), std::ssize(slot)) << "wrote beside the accumulator";
  return result;
}

void expect_reference(Dtype dtype, Op op, const std::vector<Tensor>& inputs, const Weights& weights,
                      size_t offset = 0) {
  const Tensor reproducible = run(dtype, op, true, inputs, weights, offset);
  const Tensor plain = run(dtype, op, false, inputs, weights, offset);
  if (kernel(dtype, op, true).fold != slot_kernel(dtype, op, true).fold) {
    EXPECT_TRUE(run(dtype, op, true, inputs, weights, offset, true) == reproducible);
  }
  Tensor column(inputs.size());
  for (size_t i = 0; i < plain.size(); ++i) {
    for (size_t rank = 0; rank < inputs.size(); ++rank) column[rank] = inputs[rank][i];
    const Bits expected = reference::reduce(dtype, op, column, weights);
    // Only a reproducible kernel promises which NaN.
    const Bits got = wire::is_float(dtype)
                         ? reference::encode(dtype, reference::decode(dtype, plain[i]))
                         : plain[i];
    if (reproducible[i] == expected && got == expected) continue;
    FAIL() << wire::name(dtype) << " " << wire::name(op) << ", element " << i << " of "
           << plain.size() << ": " << testing::PrintToString(column) << " gave " << plain[i]
           << " and, reproducibly, " << reproducible[i] << ", not " << expected;
  }
}

double reduce_values(Dtype dtype, Op op, const std::vector<double>& values, Weights weights = {}) {
  std::vector<Tensor> inputs(values.size());
  for (size_t i = 0; i < values.size(); ++i) inputs[i] = {reference::encode(dtype, values[i])};
  weights.resize(values.size(), 1);
  return reference::decode(dtype, run(dtype, op, false, inputs, weights)[0]);
}

Tensor edge_values(Dtype dtype) {
  const Bits top = all_ones(dtype) / 2;
  Tensor values = {0, 1, 2, 3, top - 1, top};
  if (wire::is_float(dtype)) {
    const Bits infinity = reference::encode(dtype, kInfinity);
    values.insert(values.end(), {infinity - 1, infinity, infinity + 1});
    for (const double value : {1.0, 1e-30, 3e38, 1e-4, 1e6, 1e8}) {
      values.push_back(reference::encode(dtype, value));
    }
  }
  for (const Bits bits : Tensor(values)) values.push_back(bits | (top + 1));
  return values;
}

using KernelTest = TargetTest;
INSTANTIATE_TEST_SUITE_P(Targets, KernelTest, testing::ValuesIn(targets()), target_name);

TEST_P(KernelTest, MatchesTheReferenceAtEveryLengthAndAlignment) {
  std::mt19937_64 random(1);
  for (const Dtype dtype : kDtypes) {
    for (const size_t count : {0, 1, 2, 3, 7, 8, 15, 16, 17, 31, 63, 64, 65, 255, 1023, 1025}) {
      std::vector<Tensor> inputs(4, Tensor(count));
      for (Tensor& input : inputs) {
        for (Bits& bits : input) {
          // Random bits seldom give floats of like size, whose sums have to be rounded.
          const bool alike = wire::is_float(dtype) && random() % 8 != 0;
          bits = alike ? reference::encode(dtype, std::normal_distribution()(random))
                       : random() & all_ones(dtype);
        }
      }
      for (const Op op : kOps) expect_reference(dtype, op, inputs, {1, 7, 1000, 3}, random() % 64);
    }
  }
}

TEST_P(KernelTest, MatchesTheReferenceOnEdgeValuesInEveryPosition) {
  for (const Dtype dtype : kDtypes) {
    const Tensor values = edge_values(dtype);
    const size_t n = values.size();
    std::vector<Tensor> inputs(3);
    for (size_t i = 0; i < n * n * n; ++i) {
      inputs[0].push_back(values[i % n]);
      inputs[1].push_back(values[i / n % n]);
      inputs[2].push_back(values[i / n / n]);
    }
    for (const Op op : kOps) expect_reference(dtype, op, inputs, {1, 1, 1});
    expect_reference(dtype, Op::kAvg, inputs, {2048, 2047, 1});
  }
}

TEST_P(KernelTest, KeepsAndRoundsEverySixteenBitValue) {
  Tensor every(1 << 16);
  std::iota(every.begin(), every.end(), 0);
  Tensor next = every;
  std::ranges::rotate(next, next.begin() + 1);
  Tensor shuffled = every;
  std::ranges::shuffle(shuffled, std::mt19937(2));
  for (const Dtype dtype : {Dtype::kF16, Dtype::kBf16}) {
    expect_reference(dtype, Op::kSum, {every}, {1});
    // The mean of two neighbours is a tie.
    expect_reference(dtype, Op::kAvg, {every, next}, {1, 1});
    for (const Op op : kOps) expect_reference(dtype, op, {every, shuffled}, {1, 2});
  }
}

TEST_P(KernelTest, RoundsHalvesOnceAndToEven) {
  EXPECT_EQ(reduce_values(Dtype::kF16, Op::kSum, {2048, 1}), 2048);
  EXPECT_EQ(reduce_values(Dtype::kF16, Op::kSum, {2050, 1}), 2052);
  EXPECT_EQ(reduce_values(Dtype::kF16, Op::kSum, {2048, 1, 1}), 2050);
  EXPECT_EQ(reduce_values(Dtype::kF16, Op::kSum, {65504, 15}), 65504);
  EXPECT_EQ(reduce_values(Dtype::kF16, Op::kSum, {65504, 16}), kInfinity);
  EXPECT_EQ(reduce_values(Dtype::kF16, Op::kSum, {65504, 65504, -65504}), 65504);
  EXPECT_EQ(reduce_values(Dtype::kBf16, Op::kSum, {256, 1}), 256);
  EXPECT_EQ(reduce_values(Dtype::kBf16, Op::kSum, {258, 1}), 260);
  EXPECT_EQ(reduce_values(Dtype::kBf16, Op::kSum, {256, 1, 1}), 258);
}

TEST_P(KernelTest, AverageOfEqualValuesIsThatValueAtBothEndsOfTheRange) {
  for (const Dtype dtype : kDtypes) {
    const Bits sign = all_ones(dtype) / 2 + 1;
    const Bits largest = wire::is_float(dtype) ? reference::encode(dtype, kInfinity) - 1 : sign - 1;
    const Tensor ends = {1, sign, sign | 1};
    EXPECT_EQ(run(dtype, Op::kAvg, false, std::vector(4096, ends), Weights(4096, 1)), ends)
        << wire::name(dtype);
    const Tensor large = {largest, largest | sign};
    EXPECT_EQ(run(dtype, Op::kAvg, false, {large, large}, {2048, 2048}), large)
        << wire::name(dtype);
  }
}

TEST_P(KernelTest, AverageIsWeightedAndIntegersTruncateTowardZero) {
  for (const Dtype dtype : kFloats) EXPECT_EQ(reduce_values(dtype, Op::kAvg, {1, 8}, {6, 1}), 2);
  for (const Dtype dtype : {Dtype::kI8, Dtype::kI32, Dtype::kI64}) {
    const Bits minus_one = all_ones(dtype);
    EXPECT_EQ(run(dtype, Op::kAvg, false, {{1, minus_one}, {2, minus_one - 1}}, {1, 1}),
              (Tensor{1, minus_one}));
  }
}

// Each buffer ends where its allocation does, so that ASan sees a read beyond it.
void expect_same_with_icrc(Dtype dtype, Op op, size_t count, size_t packet_bytes) {
  std::mt19937_64 random(count + packet_bytes);
  const auto noise = [&](size_t size) {
    std::vector<std::byte> bytes(size);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    return bytes;
  };
  const Kernel& chosen = slot_kernel(dtype, op, true);
  const size_t bytes = count * wire::element_bytes(dtype);
  std::vector<std::byte> apart = noise(count * wire::accumulator_bytes(dtype, op));
  std::vector<std::byte> together = apart;
  for (const bool is_first : {true, false}) {
    const std::vector<std::byte> input = noise(bytes);
    const std::vector<std::byte> packet = noise(packet_bytes);
    IcrcJob job{packet};
    (is_first ? chosen.start : chosen.fold)(apart.data(), input.data(), count, 3);
    (is_first ? chosen.start_with_icrc : chosen.fold_with_icrc)(together.data(), input.data(),
                                                                count, 3, job);
    EXPECT_EQ(job.state, wire::available_crcs().back().of_packet(packet));
  }
  chosen.finish(apart.data(), count, 6);
  chosen.finish(together.data(), count, 6);
  apart.resize(bytes);
  together.resize(bytes);
  EXPECT_EQ(apart, together);
}

TEST_P(KernelTest, GivesTheSameBitsWhileItComputesAnIcrc) {
  const bool is_wide = instruction_set().starts_with("AVX") && wire::crc().name == "vpclmulqdq";
  for (const Dtype dtype : {Dtype::kF32, Dtype::kF16, Dtype::kBf16}) {
    for (const Op op : {Op::kSum, Op::kAvg}) {
      ASSERT_EQ(slot_kernel(dtype, op, false).fold_with_icrc != nullptr, is_wide);
      if (!is_wide) continue;
      for (const size_t count : {0, 1, 31, 32, 64, 65, 236, 1004}) {
        for (const size_t packet_bytes : {152, 153, 279, 280, 1076, 4148}) {
          SCOPED_TRACE(testing::Message()
                       << wire::name(dtype) << ", " << count << ", " << packet_bytes);
          expect_same_with_icrc(dtype, op, count, packet_bytes);
        }
      }
    }
  }
}

TEST_P(KernelTest, MinAndMaxOrderZerosAndReturnNan) {
  const double nan = std::nan("");
  for (const Dtype dtype : kFloats) {
    for (const std::vector<double>& zeros : {std::vector{0.0, -0.0}, std::vector{-0.0, 0.0}}) {
      EXPECT_TRUE(std::signbit(reduce_values(dtype, Op::kMin, zeros)));
      EXPECT_FALSE(std::signbit(reduce_values(dtype, Op::kMax, zeros)));
    }
    for (const Op op : {Op::kMin, Op::kMax}) {
      EXPECT_TRUE(std::isnan(reduce_values(dtype, op, {nan, -kInfinity, kInfinity})));
      EXPECT_TRUE(std::isnan(reduce_values(dtype, op, {-kInfinity, kInfinity, nan})));
    }
  }
}

}  // namespace
}  // namespace weir::reduce
