#include "dataplane/reduce/codec.hpp"

#include <gtest/gtest.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "tests/dataplane/reduce/reference.hpp"
#include "tests/dataplane/reduce/targets.hpp"

namespace weir::reduce::codec_test {
namespace {

using reference::Block;
using wire::Dtype;
using wire::Encoding;
using wire::kBlockBytes;
using wire::kBlockElements;
using wire::Op;
using Values = std::vector<double>;
using Blocks = std::vector<Block>;
using Bytes = std::vector<std::byte>;

static_assert(sizeof(Block) == kBlockBytes);

struct Format {
  Dtype dtype;
  Encoding encoding;
};

constexpr std::array kDtypes = {Dtype::kF32, Dtype::kF16, Dtype::kBf16};
constexpr std::array kFormats = {
    Format{Dtype::kF32, Encoding::kInt8}, Format{Dtype::kF16, Encoding::kInt8},
    Format{Dtype::kBf16, Encoding::kInt8}, Format{Dtype::kF32, Encoding::kBf16}};
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargestF32 = std::numeric_limits<float>::max();
constexpr uint16_t kLeastScale = 0x0080;
constexpr uint16_t kLargestScale = 0x7c01;

// A copy at an odd address. It ends where its allocation does, so that ASan sees a read beyond it.
struct Input {
  explicit Input(const Bytes& bytes) : room(1 + bytes.size()) {
    std::ranges::copy(bytes, room.begin() + 1);
  }
  std::byte* data() { return room.data() + 1; }
  Bytes bytes() const { return {room.begin() + 1, room.end()}; }

  Bytes room;
};

// What `write` leaves at an odd address, where it may touch only `size` bytes.
template <class Write>
Bytes written(size_t size, Write write) {
  constexpr size_t kMargin = 129;
  const Bytes guard(kMargin, std::byte{0xa5});
  Bytes room(size + 2 * kMargin, guard[0]);
  write(&room[kMargin]);
  EXPECT_TRUE(std::equal(guard.begin(), guard.end(), room.begin()) &&
              std::equal(guard.begin(), guard.end(), room.end() - kMargin));
  return {room.begin() + kMargin, room.end() - kMargin};
}

Bytes to_bytes(Dtype dtype, const Values& values) {
  const size_t size = wire::element_bytes(dtype);
  Bytes bytes(values.size() * size);
  for (size_t i = 0; i < values.size(); ++i) {
    const reference::Bits bits = reference::encode(dtype, values[i]);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

Bytes to_bytes(const Blocks& blocks) {
  const auto bytes = std::as_bytes(std::span(blocks));
  return {bytes.begin(), bytes.end()};
}

Values rounded(Dtype dtype, Values values) {
  for (double& value : values) value = reference::decode(dtype, reference::encode(dtype, value));
  return values;
}

Blocks blocks_of(const Values& values) {
  Blocks blocks;
  for (size_t i = 0; i < values.size(); i += kBlockElements) {
    const size_t count = std::min<size_t>(kBlockElements, values.size() - i);
    blocks.push_back(reference::encode_block({&values[i], count}));
  }
  return blocks;
}

Values after_round_trip(Encoding encoding, Values values) {
  if (encoding == Encoding::kBf16) return rounded(Dtype::kBf16, values);
  const Blocks blocks = blocks_of(values);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = reference::decode(blocks[i / kBlockElements], i % kBlockElements);
  }
  return values;
}

Bytes encode(Format format, const Bytes& elements) {
  const size_t count = elements.size() / wire::element_bytes(format.dtype);
  return written(wire::encoded_bytes(format.dtype, format.encoding, count), [&](std::byte* to) {
    codec(format.dtype, format.encoding).encode(to, Input(elements).data(), count);
  });
}

Bytes decode(Format format, const Bytes& payload, size_t count) {
  return written(count * wire::element_bytes(format.dtype), [&](std::byte* to) {
    codec(format.dtype, format.encoding).decode(to, Input(payload).data(), count);
  });
}

Bytes sum(Op op, const std::vector<Blocks>& inputs, const std::vector<uint32_t>& weights) {
  const Kernel& chosen = slot_kernel(wire::Dtype::kF32, op, true, wire::Encoding::kInt8);
  const size_t count = inputs[0].size();
  Bytes result = written(count * kBlockElements * sizeof(float), [&](std::byte* sums) {
    for (size_t rank = 0; rank < inputs.size(); ++rank) {
      (rank == 0 ? chosen.start : chosen.fold)(sums, Input(to_bytes(inputs[rank])).data(), count,
                                               weights[rank]);
    }
    chosen.finish(sums, count, std::accumulate(weights.begin(), weights.end(), 0U));
  });
  result.resize(count * kBlockBytes);
  return result;
}

// Each block has its own size. Some lie at an end of the range, and some have a special value.
Values random_values(Dtype dtype, size_t count, std::mt19937_64& random) {
  const int top = dtype == Dtype::kF16 ? 15 : 127;
  const std::array exponents = {0, 0, 1, -3, -9, top - 1, top - 8, -top, 6 - top, -8 - top, -999};
  const std::array specials = {kInfinity, -kInfinity, std::nan(""), kLargestF32, -0.0};
  Values values(count);
  int exponent = 0;
  for (size_t i = 0; i < count; ++i) {
    if (i % kBlockElements == 0) exponent = exponents[random() % exponents.size()];
    values[i] = random() % 300 == 0 ? specials[random() % specials.size()]
                                    : std::ldexp(std::normal_distribution()(random), exponent);
  }
  return rounded(dtype, values);
}

void expect_reference(Format format, const Values& values) {
  SCOPED_TRACE(testing::Message() << values.size() << " of " << wire::name(format.dtype));
  const Bytes payload = encode(format, to_bytes(format.dtype, values));
  ASSERT_EQ(payload, format.encoding == Encoding::kBf16 ? to_bytes(Dtype::kBf16, values)
                                                        : to_bytes(blocks_of(values)));
  const Bytes decoded = decode(format, payload, values.size());
  ASSERT_EQ(decoded, to_bytes(format.dtype, after_round_trip(format.encoding, values)));
  if (format.dtype == Dtype::kF32) {
    ASSERT_EQ(encode(format, decoded), payload);
  }
}

// Every value from -127 to 127, in blocks that each have one of 127's size.
Blocks every_value(uint16_t scale) {
  Blocks blocks(9, {.scale = scale});
  for (size_t i = 0; i < 255; ++i) blocks[i / 31].values[i % 31] = static_cast<int8_t>(i - 127);
  for (Block& block : blocks) block.values.back() = 127;
  return blocks;
}

using CodecTest = TargetTest;
INSTANTIATE_TEST_SUITE_P(Targets, CodecTest, testing::ValuesIn(targets()), target_name);

TEST_P(CodecTest, MatchesTheReferenceAtEveryLength) {
  std::mt19937_64 random(1);
  for (const Format format : kFormats) {
    for (size_t blocks = 0; blocks <= 17; ++blocks) {
      expect_reference(format, random_values(format.dtype, blocks * kBlockElements, random));
    }
    for (const size_t count : {1, 7, 31, 33, 63, 640, 1279, 2048, 2081, 7680}) {
      expect_reference(format, random_values(format.dtype, count, random));
    }
  }
}

TEST_P(CodecTest, FindsTheLargestValueOrANanInEveryPosition) {
  for (const double special : {-1000.0, -kInfinity, std::nan("")}) {
    Values values(kBlockElements * kBlockElements, 3);
    for (size_t i = 0; i < kBlockElements; ++i) values[i * kBlockElements + i] = special;
    for (const Format format : kFormats) expect_reference(format, values);
  }
}

TEST_P(CodecTest, EncodesKnownBlocks) {
  const auto expect = [](const Values& values, const Block& block) {
    EXPECT_EQ(encode(kFormats[0], to_bytes(Dtype::kF32, values)), to_bytes({block})) << values[0];
  };
  expect({127, -127, 0.5, 1.5, 2.5, -0.5, -1.5}, {0x3f80, {127, -127, 0, 2, 2, 0, -2}});
  // These scales are ties, which go to the even neighbour.
  expect({127 * (1 + 0x1p-8)}, {0x3f80, {127}});
  expect({127 * (1 + 0x3p-8)}, {0x3f82, {127}});
  expect({kLargestF32, -kLargestF32}, {kLargestScale, {127, -127}});
  expect({0x1p-124, -0x1.8p-127}, {kLeastScale, {4, -1}});
  expect({0x1p-127, -0.0}, {});
  expect({kInfinity, 1}, {kNanScale, {}});
  // Rounding must not carry this NaN into zero.
  const Bytes ones(sizeof(float), std::byte{0xff});
  EXPECT_EQ(encode(kFormats[0], ones), to_bytes({{kNanScale, {}}}));
  EXPECT_EQ(encode(kFormats[3], ones), to_bytes(Dtype::kBf16, {std::nan("")}));
}

TEST_P(CodecTest, EncodingDecodedF32ValuesGivesTheSameBytes) {
  for (const int first : {int{kLeastScale}, 0x3f80, kLargestScale - 127}) {
    for (int scale = first; scale < first + 128; ++scale) {
      const Blocks blocks = every_value(static_cast<uint16_t>(scale));
      const Bytes decoded = decode(kFormats[0], to_bytes(blocks), blocks.size() * kBlockElements);
      ASSERT_EQ(encode(kFormats[0], decoded), to_bytes(blocks)) << scale;
    }
  }
}

#if defined(__x86_64__)
TEST_P(CodecTest, FlushToZeroChangesNoDecodedBit) {
  // The second scale gives denormals of f16.
  for (const uint16_t scale : {kLeastScale, uint16_t{0x3355}}) {
    for (const Format format : std::span(kFormats).first(3)) {
      const Bytes payload = to_bytes(every_value(scale));
      const unsigned before = _mm_getcsr();
      _mm_setcsr(before | 0x8040);
      const Bytes flushed = decode(format, payload, 9 * kBlockElements);
      _mm_setcsr(before);
      EXPECT_EQ(flushed, decode(format, payload, 9 * kBlockElements));
    }
  }
}
#endif

TEST_P(CodecTest, SumsAndAveragesMatchTheReference) {
  std::mt19937_64 random(2);
  const std::vector<uint32_t> weights = {1, 1000, 7};
  for (const size_t count : {0, 1, 2, 7, 20, 40, 65, 240}) {
    std::vector<Blocks> inputs(weights.size());
    for (Blocks& input : inputs) {
      input = blocks_of(random_values(Dtype::kF32, count * kBlockElements, random));
    }
    for (const Op op : {Op::kSum, Op::kAvg}) {
      Blocks expected(count);
      for (size_t i = 0; i < count; ++i) {
        expected[i] =
            reference::reduce(op, Blocks{inputs[0][i], inputs[1][i], inputs[2][i]}, weights);
      }
      ASSERT_EQ(sum(op, inputs, weights), to_bytes(expected)) << count << " " << wire::name(op);
    }
  }
}

TEST_P(CodecTest, AverageOfEqualBlocksIsThatBlockAtBothEndsOfTheRange) {
  const Blocks ends = {{kLargestScale, {127, -127, 1}}, {kLeastScale, {127, -1}}, {}};
  for (const std::vector<uint32_t>& weights :
       {std::vector(4096, 1U), std::vector(4095, 1U), {2048, 2047}, {1, 1, 1}}) {
    EXPECT_EQ(sum(Op::kAvg, std::vector(weights.size(), ends), weights), to_bytes(ends));
  }
  const Blocks doubled = {{kNanScale, {}}, {2 * kLeastScale, {127, -1}}, {}};
  EXPECT_EQ(sum(Op::kSum, {ends, ends}, {1, 1}), to_bytes(doubled));
}

TEST_P(CodecTest, FeedbackCarriesWhatRoundingLeftOut) {
  std::mt19937_64 random(3);
  for (const auto [dtype, encoding] : kFormats) {
    for (const size_t count : {0, 5, 1024, 2085}) {
      Values left_out(count);
      Input residual(to_bytes(Dtype::kF32, left_out));
      for (int step = 0; step < 2; ++step) {
        Values exact = random_values(dtype, count, random);
        Input elements(to_bytes(dtype, exact));
        round_with_feedback(dtype, encoding, elements.data(), residual.data(), count);

        for (size_t i = 0; i < count; ++i) exact[i] += left_out[i];
        exact = rounded(Dtype::kF32, exact);
        const Values sent = rounded(dtype, after_round_trip(encoding, exact));
        for (size_t i = 0; i < count; ++i) {
          left_out[i] = std::isfinite(sent[i]) ? static_cast<float>(exact[i] - sent[i]) : 0;
        }
        ASSERT_EQ(elements.bytes(), to_bytes(dtype, sent));
        ASSERT_EQ(residual.bytes(), to_bytes(Dtype::kF32, left_out));
      }
    }
  }
}

TEST(Restore, GivesBackTheBitsOfEveryScaleAndValue) {
  constexpr size_t kBlocks = 8;
  constexpr size_t kCount = 255;
  std::array<Block, kBlocks> blocks;
  for (size_t i = 0; i < kCount; ++i) {
    blocks[i / kBlockElements].values[i % kBlockElements] = static_cast<int8_t>(i - 127);
  }
  std::array<uint16_t, kBlocks> scales;
  std::array<std::byte, kBlocks * kBlockBytes> restored;
  std::array<std::byte, kCount * sizeof(float)> first{};
  std::array<std::byte, kCount * sizeof(float)> second{};
  for (const Dtype dtype : kDtypes) {
    const Codec& chosen = codec(dtype, Encoding::kInt8);
    for (uint16_t scale = kLeastScale; scale <= kLargestScale; ++scale) {
      for (size_t i = 0; i < kBlocks; ++i) scales[i] = blocks[i].scale = scale;
      chosen.decode(first.data(), std::as_bytes(std::span(blocks)).data(), kCount);
      restore_int8(dtype, restored.data(), first.data(), scales.data(), kCount);
      // The same payload needs no decoding.
      if (std::memcmp(restored.data(), blocks.data(), restored.size()) == 0) continue;
      chosen.decode(second.data(), restored.data(), kCount);
      ASSERT_EQ(std::memcmp(first.data(), second.data(), kCount * wire::element_bytes(dtype)), 0)
          << wire::name(dtype) << " with the scale " << scale;
    }
  }
}

TEST(Restore, KeepsZerosAndNanAndPadsTheLastBlock) {
  const Blocks blocks = {{kNanScale, {}}, {}, {0x3f80, {127, -3}}};
  const std::array<uint16_t, 3> scales = {kNanScale, 0, 0x3f80};
  const size_t count = 2 * kBlockElements + 2;
  for (const Dtype dtype : kDtypes) {
    Input elements(decode({dtype, Encoding::kInt8}, to_bytes(blocks), count));
    const Bytes restored = written(blocks.size() * kBlockBytes, [&](std::byte* to) {
      restore_int8(dtype, to, elements.data(), scales.data(), count);
    });
    EXPECT_EQ(restored, to_bytes(blocks));
  }
}

}  // namespace
}  // namespace weir::reduce::codec_test
