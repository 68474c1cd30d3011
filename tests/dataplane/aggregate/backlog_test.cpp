#include "dataplane/aggregate/backlog.hpp"

#include <gtest/gtest.h>

namespace weir::aggregate {
namespace {

constexpr uint64_t kCapacity = 1024;
constexpr uint64_t kBurst = 32;

TEST(Backlog, AFullQueueThatDrainsIsNotMarked) {
  for (const uint64_t arriving : {uint64_t{0}, kBurst / 2}) {
    Backlog backlog(kCapacity);
    for (uint64_t waiting = kCapacity; waiting >= kBurst; waiting -= kBurst - arriving) {
      EXPECT_FALSE(backlog.marks(kBurst, waiting)) << waiting;
    }
  }
}

TEST(Backlog, AQueueThatGrowsIsMarkedBeforeItIsHalfFull) {
  for (const uint64_t growth : {uint64_t{1}, kBurst}) {
    Backlog backlog(kCapacity);
    uint64_t waiting = 0;
    while (waiting < kCapacity && !backlog.marks(kBurst, waiting)) waiting += growth;
    EXPECT_GT(waiting, kCapacity / 4);
    EXPECT_LT(waiting, kCapacity / 2);
  }
}

TEST(Backlog, AStandingQueueIsMarkedUntilItIsShort) {
  Backlog backlog(kCapacity);
  for (uint64_t taken = 0; taken < kCapacity; taken += kBurst) backlog.marks(kBurst, 600);
  EXPECT_TRUE(backlog.marks(kBurst, 600));
  EXPECT_TRUE(backlog.marks(kBurst, 257));
  EXPECT_FALSE(backlog.marks(kBurst, 256));
  EXPECT_FALSE(backlog.marks(kBurst, 600));
}

}  // namespace
}  // namespace weir::aggregate
