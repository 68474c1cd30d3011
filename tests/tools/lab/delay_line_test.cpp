#include "tools/weir/lab/delay_line.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

namespace weir::lab {
namespace {

using namespace std::chrono_literals;
using Frame = std::span<const std::byte>;

TEST(DelayLine, HoldsAFrameForExactlyItsDelay) {
  DelayLine line(10ms, 0ms, 1);
  EXPECT_EQ(line.deadline(), kNever);
  const std::array sent = {std::byte{1}, std::byte{2}};
  line.push(sent, Time(1s));
  EXPECT_EQ(line.deadline(), Time(1010ms));
  int delivered = 0;
  const auto deliver = [&](Frame frame) { delivered += std::ranges::equal(frame, sent) ? 1 : 100; };
  line.pop_due(Time(1010ms - 1ns), deliver);
  EXPECT_EQ(delivered, 0);
  line.pop_due(Time(1010ms), deliver);
  EXPECT_EQ(delivered, 1);
  EXPECT_EQ(line.deadline(), kNever);
}

TEST(DelayLine, JitterSpreadsEvenlyAroundTheDelay) {
  DelayLine line(10ms, 4ms, 1);
  std::array<int, 4> quarters{};
  for (Time now{}; now < Time(4000s); now += 1s) {
    line.push({}, now);
    const Duration delay = line.deadline() - now;
    ASSERT_TRUE(delay >= 6ms && delay <= 14ms);
    ++quarters.at((delay - 6ms) / 2ms);
    line.pop_due(line.deadline(), [](Frame) {});
  }
  for (const int count : quarters) EXPECT_NEAR(count, 1000, 100);
}

TEST(DelayLine, JitterKeepsTheOrderAndTheBounds) {
  DelayLine line(10ms, 4ms, 1);
  for (int number = 0; number < 200; ++number) {
    line.push(std::array{static_cast<std::byte>(number)}, Time(number * 100us));
  }
  int next = 0;
  for (Time now{}; now < Time(40ms); now += 10us) {
    line.pop_due(now, [&](Frame frame) {
      const Duration delay = now - Time(next * 100us);
      EXPECT_TRUE(delay >= 6ms && delay <= 14ms);
      EXPECT_EQ(std::to_integer<int>(frame[0]), next++);
    });
  }
  EXPECT_EQ(next, 200);
}

TEST(DelayLine, IsFullAtItsLimitUntilFramesLeave) {
  DelayLine line(1ms, 0ms, 1);
  const std::vector<std::byte> half(DelayLine::kMaxBytes / 2);
  line.push(half, Time(0ms));
  EXPECT_FALSE(line.is_full());
  line.push(half, Time(1ms));
  EXPECT_TRUE(line.is_full());
  line.pop_due(Time(1ms), [](Frame) {});
  EXPECT_FALSE(line.is_full());
}

}  // namespace
}  // namespace weir::lab
