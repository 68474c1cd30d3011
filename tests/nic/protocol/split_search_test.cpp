// The search for the split between switches and ranks' trees, on a model of their links.
#include "nic/protocol/balance/split_search.hpp"

#include "nic/protocol/balance/call_timer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace weir::host {
namespace {

// Times are in those of one host's link.
struct Links {
  double hosts;
  double switches_alone;

  double time(double share) const {
    return std::max(share * switches_alone, share + (1 - share) * 2 * (hosts - 1) / hosts);
  }
  double best_time() const {
    double best = time(1);
    for (int percent = 0; percent < 100; ++percent) best = std::min(best, time(percent / 100.0));
    return best;
  }
};

// The mean time of so many samples, over the best.
double loss_in(int samples, SplitSearch& search, const Links& links, double noise = 0) {
  std::minstd_rand random(1);
  double total = 0;
  for (int sample = 0; sample < samples; ++sample) {
    const double time = links.time(static_cast<double>(search.share()) / SplitSearch::kWhole);
    total += time;
    const double error = noise * static_cast<double>(random() % 2001) / 1000 - noise;
    search.take(static_cast<uint32_t>(1e6 * time * (1 + error)));
  }
  return total / samples / links.best_time();
}

TEST(SplitSearch, FindsTheBestShareInThreeSamplesAndThenLosesLittle) {
  for (const size_t hosts : {2, 4, 8, 32}) {
    for (const double switches_alone : {1.0, 1.2, 2.0, 4.0, 32.0}) {
      SCOPED_TRACE(testing::Message() << hosts << " hosts, " << switches_alone);
      const Links links{static_cast<double>(hosts), switches_alone};
      SplitSearch search(hosts);
      loss_in(3, search, links);
      EXPECT_LT(loss_in(1, search, links), 1.01);
      EXPECT_LT(loss_in(1000, search, links), 1.03);
    }
  }
}

TEST(SplitSearch, NeverLeavesASwitchThatIsFastEnough) {
  SplitSearch search(8);
  for (int sample = 0; sample < 300; ++sample) {
    ASSERT_LT(loss_in(1, search, {8, 1}), 1.1);
  }
}

TEST(SplitSearch, FollowsASwitchThatSlowsDownAndRecovers) {
  SplitSearch search(8);
  for (const double switches_alone : {1.0, 8.0, 1.0}) {
    loss_in(300, search, {8, switches_alone});
    EXPECT_LT(loss_in(200, search, {8, switches_alone}), 1.04) << switches_alone;
  }
}

TEST(SplitSearch, StaysNearTheBestInNoise) {
  for (const double switches_alone : {1.0, 4.0}) {
    SplitSearch search(4);
    loss_in(10, search, {4, switches_alone}, 0.1);
    EXPECT_LT(loss_in(2000, search, {4, switches_alone}, 0.1), 1.08) << switches_alone;
  }
}

// Either would pass for the effect of a split.
TEST(CallTimer, CountsNeitherTheFirstLargeCallNorZerosInFull) {
  using std::chrono::milliseconds;
  CallTimer timer(milliseconds(20));
  Time now;
  uint64_t stripe = 0;
  const auto time_of = [&](uint64_t bytes, int span) {
    const Time start = std::exchange(now, now + milliseconds(span));
    timer.on_complete(++stripe, bytes, start, now);
    return CallTimer::time_in(timer.cost());
  };
  timer.restart_cold(1);
  EXPECT_EQ(time_of(0, 1), 0U);
  EXPECT_EQ(time_of(16 << 20, 400), 0U);
  const uint32_t dense = time_of(16 << 20, 320);
  EXPECT_GT(dense, 0U);
  timer.restart(stripe + 1);
  timer.on_zeros(16 << 20);
  EXPECT_EQ(time_of(16 << 20, 20), dense);
}

}  // namespace
}  // namespace weir::host
