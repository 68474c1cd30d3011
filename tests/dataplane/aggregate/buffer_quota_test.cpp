#include "dataplane/aggregate/buffer_quota.hpp"

#include <gtest/gtest.h>

namespace weir::aggregate {
namespace {

const TreeSpec kBorrower{.params = {.chunk_bytes = 1024}, .memory = Memory::kShared};
constexpr int64_t kCharge = 2048;

TEST(SizeClass, HoldsEveryChunkAndFitsItsBlock) {
  for (const uint32_t largest : {256U, 1400U, 4096U, wire::kMaxChunkBytes}) {
    for (uint32_t chunk = wire::kMinChunkBytes; chunk <= largest; chunk += wire::kChunkMultiple) {
      const SizeClass size(chunk, largest);
      EXPECT_GE(size.buffer_bytes, wire::slot_bytes(chunk));
      EXPECT_LT(size.buffer_bytes, 2 * std::max(wire::slot_bytes(chunk), SizeClass::kLeastBytes));
      EXPECT_LE(size.buffer_bytes * size.buffers_per_block, wire::slot_bytes(largest));
    }
  }
}

TEST(BufferQuota, AStreamOfChunksLeavesALargePoolAlone) {
  SharedPool pool{10000 * kCharge, 8192};
  BufferQuota quota(kBorrower, &pool);
  ASSERT_TRUE(quota.take());
  const int64_t free = pool.free_bytes;
  for (int chunk = 0; chunk < 100; ++chunk) {
    ASSERT_TRUE(quota.take());
    ASSERT_EQ(pool.free_bytes, free);
    quota.give_back();
  }
  quota.give_back();
  EXPECT_EQ(pool.free_bytes, 10000 * kCharge);
}

TEST(BufferQuota, LanesShareAllOfASmallPoolAndNoMore) {
  SharedPool pool{6 * kCharge, 8192};
  std::array quotas{BufferQuota(kBorrower, &pool), BufferQuota(kBorrower, &pool)};
  for (size_t taken = 0; taken < 6; ++taken) EXPECT_TRUE(quotas[taken % 2].take());
  EXPECT_FALSE(quotas[0].take());
  quotas[1].give_back();
  EXPECT_TRUE(quotas[0].take());
}

TEST(BufferQuota, AReservationTakesBackWhatIsSpare) {
  SharedPool pool{10000 * kCharge, 8192};
  BufferQuota quota(kBorrower, &pool);
  ASSERT_TRUE(quota.take());
  pool.free_bytes -= 10000 * kCharge;
  EXPECT_FALSE(quota.take());
  quota.give_back();
  EXPECT_EQ(pool.free_bytes, 0);
}

}  // namespace
}  // namespace weir::aggregate
