#include "dataplane/aggregate/slot.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "tests/dataplane/aggregate/recorder.hpp"
#include "tests/sim/random.hpp"

namespace weir::aggregate {
namespace {

// The sum of two inputs, of which the one at `cut_input` comes in parts of random sizes.
Datagram sum_in_parts(const wire::Call& call, int cut_input, sim::Random& cuts) {
  constexpr Members kBelow{0, 2};
  std::vector<uint64_t> words(Slot::kSets * MemberSet::words_for(kBelow));
  Slot slot(kBelow, words.data(), {});
  Recorder io;
  const wire::Chunk chunk = wire::locate(call, kBelow.count);
  slot.open({.call = call}, chunk, io.acquire(), false);
  sim::Random values(1);
  for (uint16_t child = 0; child < kBelow.count; ++child) {
    Datagram input(chunk.bytes);
    for (std::byte& byte : input) byte = static_cast<std::byte>(0x30 + values.below(16));
    std::vector<wire::Bytes> parts;
    for (wire::Bytes left = input; !left.empty(); left = left.subspan(parts.back().size())) {
      const size_t size = child == cut_input ? cuts.below(100) : left.size();
      parts.push_back(left.first(std::min(size, left.size())));
    }
    EXPECT_TRUE(slot.take({.child = child, .members = {child, 1}}, {parts, nullptr}, io));
  }
  const Datagram sum(slot.buffer().data, slot.buffer().data + chunk.bytes);
  slot.release(io);
  return sum;
}

TEST(Slot, SumsAPayloadThatIsCutAnywhere) {
  constexpr uint16_t kBytes = wire::kMinChunkBytes;
  sim::Random cuts(1);
  for (const wire::Call& call :
       {wire::Call{.count = 61, .chunk_bytes = kBytes},
        wire::Call{.count = 125, .chunk_bytes = kBytes, .dtype = wire::Dtype::kBf16},
        wire::Call{.count = 125,
        .chunk_bytes = 4 * wire::kBlockBytes,
        .encoding = wire::Encoding::kInt8}}) {
    const Datagram whole = sum_in_parts(call, -1, cuts);
    for (int round = 0; round < 200; ++round) ASSERT_EQ(sum_in_parts(call, round % 2, cuts), whole);
  }
}

}  // namespace
}  // namespace weir::aggregate
