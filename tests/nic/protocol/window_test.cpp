// The congestion window and the timeout. tests/sim has what they achieve on a shared link.
#include <gtest/gtest.h>

#include <array>
#include <deque>

#include "nic/protocol/reliability/congestion_window.hpp"
#include "nic/protocol/reliability/pacer.hpp"
#include "nic/protocol/reliability/round_trip.hpp"
#include "nic/protocol/reliability/send_window.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kLimit = 256;

// Of every hundred results, so many are marked and so many follow a loss.
uint32_t after(CongestionWindow& window, int hundreds, int marked, int lost) {
  for (int i = 0; i < 100 * hundreds; ++i) {
    if (i % 100 < lost) window.on_losses(1, {});
    window.on_results(1, i % 100 < marked, {});
  }
  return window.size();
}

TEST(CongestionWindow, OpensQuicklyToItsLimit) {
  CongestionWindow window({kLimit, kLimit});
  EXPECT_LE(window.size(), 32U);
  EXPECT_EQ(after(window, 3, 0, 0), kLimit);
  EXPECT_EQ(after(window, 100, 0, 0), kLimit);
}

TEST(CongestionWindow, ShrinksTheMoreTheMoreIsMarked) {
  uint32_t previous = kLimit;
  for (const int marked : {5, 20, 100}) {
    CongestionWindow window({kLimit, kLimit});
    const uint32_t size = after(window, 200, marked, 0);
    EXPECT_LT(size, previous) << marked;
    previous = size;
  }
  EXPECT_LE(previous, 4U);
}

TEST(CongestionWindow, ShrinksForHeavyLossAndLittleForAStrayOne) {
  CongestionWindow light({kLimit, kLimit});
  EXPECT_GT(after(light, 200, 0, 1), kLimit / 2);
  CongestionWindow heavy({kLimit, kLimit});
  after(heavy, 3, 0, 0);
  EXPECT_LT(after(heavy, 10, 0, 20), kLimit / 4);
}

TEST(CongestionWindow, NeverClosesAndOpensAgain) {
  CongestionWindow window({kLimit, kLimit});
  for (int i = 0; i < 10'000; ++i) window.on_losses(1, {});
  EXPECT_GE(window.size(), 1U);
  EXPECT_LE(window.size(), 4U);
  EXPECT_EQ(after(window, 1000, 0, 0), kLimit);
  EXPECT_GE(CongestionWindow({}).size(), 1U);
}

TEST(CongestionWindow, ItsLimitFollowsThePathsRateAndDelay) {
  constexpr uint32_t kQueued = 40;
  // The path carries a chunk every microsecond.
  const auto settled_size = [](Duration delay, uint32_t most) {
    CongestionWindow window({kQueued, most});
    window.on_round_trip(delay);
    Time now{1h};
    for (int round = 0; round < 100; ++round) {
      now += std::max<Duration>(delay, window.size() * 1us);
      window.on_results(window.size(), false, now);
    }
    return window.size();
  };
  EXPECT_NEAR(settled_size(10us, 1024), kQueued + 10, 1);
  EXPECT_NEAR(settled_size(500us, 1024), kQueued + 500, 1);
  EXPECT_EQ(settled_size(500us, 100), 100U);
}

TEST(CongestionWindow, OnlyAQueueCountsAsQueuedTime) {
  // The path carries a chunk every microsecond, and has a delay of 100 us.
  const auto queued_us = [](uint32_t size, Duration last_wait) {
    CongestionWindow window({size, size});
    window.on_round_trip(100us);
    Time now{1h};
    for (int round = 0; round < 50; ++round) {
      const Duration lasted = std::max<Duration>(100us, size * 1us);
      window.on_round_trip(lasted);
      window.on_results(size, false, now += lasted);
    }
    if (last_wait != 0s) window.on_round_trip(last_wait);
    return window.queued_time(size) / 1us;
  };
  EXPECT_NEAR(queued_us(500, 0s), 400, 1);
  EXPECT_EQ(queued_us(50, 0s), 0);
  EXPECT_NEAR(queued_us(500, 1s), 400, 1);
  EXPECT_EQ(queued_us(50, 1s), 0);
}

// A path that carries a chunk every 10 us, with a delay of 1 ms. The rest of the window queues.
struct QueuedPath {
  QueuedPath() {
    for (int i = 0; i < 30; ++i) round(0);
  }
  uint32_t round(uint32_t losses) {
    const Duration round_trip = std::max<Duration>(1ms, window.size() * 10us);
    window.on_round_trip(round_trip);
    if (losses != 0) window.on_losses(losses, now);
    window.on_results(window.size(), false, now += round_trip);
    return window.size();
  }

  CongestionWindow window{{kLimit, kLimit}};
  Time now{1h};
};

TEST(CongestionWindow, AnOverflowCutsItOnceAsInCubicAndStartsPacing) {
  QueuedPath path;
  EXPECT_EQ(path.window.pacing_interval(), 0s);
  EXPECT_NEAR(path.round(1), 0.7 * kLimit, 1);
  EXPECT_NEAR(path.round(3), 0.7 * kLimit, 1);
  EXPECT_TRUE(path.window.pacing_interval() > 5us && path.window.pacing_interval() < 10us);
  for (int i = 0; i < 40; ++i) path.round(0);
  EXPECT_NEAR(path.window.size(), 0.7 * kLimit + 40 * 0.53, 2);
}

TEST(CongestionWindow, TakesItsCutsBackWhenLossOutlastsTheQueue) {
  QueuedPath path;
  uint32_t full_rounds = 0;
  for (int i = 0; i < 1000; ++i) full_rounds += path.round(1) > 0.9 * kLimit;
  EXPECT_GT(full_rounds, 900U);
}

TEST(CongestionWindow, StopsShortOfOverflowingASlowHostsQueue) {
  // A chunk takes 300 us, as at 40 Mbit/s, and the queue holds 320.
  CongestionWindow window({1024, 1024});
  window.on_round_trip(1ms);
  Time now{1h};
  for (int round = 0; round < 1000; ++round) {
    const Duration round_trip = window.size() * 300us;
    for (int sample = 0; sample < 8; ++sample) window.on_round_trip(round_trip);
    window.on_results(window.size(), false, now += round_trip);
  }
  EXPECT_NEAR(window.size(), 64, 2);
}

// The largest window in ten calls, on a link that takes 120 us for a chunk, as at 100 Mbit/s.
uint32_t largest_in_calls_of(uint32_t chunks) {
  CongestionWindow window({1024, 1024});
  Time now{1h};
  uint32_t largest = 0;
  for (int call = 0; call < 10; ++call) {
    window.on_restart();
    std::deque<Time> sent;
    for (uint32_t done = 0; done < chunks; ++done) {
      while (sent.size() < std::min(window.size(), chunks - done)) sent.push_back(now);
      now += 120us;
      window.on_round_trip(now - sent.front());
      sent.pop_front();
      window.on_results(1, false, now);
      largest = std::max(largest, window.size());
    }
  }
  return largest;
}

TEST(CongestionWindow, DoesNotTakeTheEmptyQueueBetweenCallsForRoom) {
  for (uint32_t chunks = 520; chunks < 1000; chunks += 7) {
    EXPECT_LT(largest_in_calls_of(chunks), 300U) << chunks;
  }
}

TEST(CongestionWindow, ReachesItsLimitForSlowLinksThoughItWaitsForOtherRanks) {
  // The aggregator is in this rank, and the others' chunks come at 1000 a second.
  CongestionWindow window({.queued = 1024, .most = 1024, .queued_if_slow = 16});
  window.on_round_trip(100us);
  Time now{1h};
  for (int round = 0; round < 1000; ++round) {
    const Duration round_trip = window.size() * 1ms;
    for (int sample = 0; sample < 8; ++sample) window.on_round_trip(round_trip, false);
    window.on_results(window.size(), false, now += round_trip);
  }
  EXPECT_EQ(window.size(), 16U + 10);
}

TEST(CongestionWindow, ItsFractionCountsOnAverage) {
  CongestionWindow window({kLimit, kLimit});
  window.on_results(window.size(), true, {});
  window.on_results(window.size(), true, {});  // 16 / 2 + 1, and then 9 / 2 + 1.
  uint32_t sum = 0;
  for (uint32_t sequence = 0; sequence < 1000; ++sequence) sum += window.size_at(sequence);
  EXPECT_NEAR(sum, 5500, 20);
}

TEST(Pacer, LetsOutHalfAMillisecondsWorthAtATime) {
  Pacer pacer;
  Time now{1h};
  EXPECT_EQ(pacer.credit(now), UINT32_MAX);
  pacer.set_pace(50us, 1);
  EXPECT_EQ(pacer.credit(now), 20U);
  pacer.on_sent(20, now);
  EXPECT_EQ(pacer.credit(now), 0U);
  EXPECT_EQ(pacer.ready_at(), now + 500us);
  EXPECT_EQ(pacer.credit(now + 500us), 10U);
  EXPECT_EQ(pacer.credit(now + 1s), 20U);
  pacer.set_pace(2ms, 1);
  EXPECT_EQ(pacer.burst(), 1U);
  pacer.set_pace(2ms, 2);
  EXPECT_EQ(pacer.burst(), 2U);
}

TEST(SendWindow, KeepsTrainsWholeButNeverWaitsWithLittleInFlight) {
  SendWindow window({.window = 256}, {100, 100});
  for (int round = 0; round < 4; ++round) window.congestion.on_results(100, false, {});
  EXPECT_EQ(window.sendable(1000, 30), 90U);
  EXPECT_EQ(window.sendable(1000, 1), 100U);
  window.on_sent(90);
  EXPECT_EQ(window.sendable(1000, 30), 0U);
  EXPECT_EQ(window.sendable(7, 30), 7U);

  SendWindow narrow({.window = 2}, {100, 100});
  EXPECT_EQ(narrow.sendable(1000, 30), 2U);
}

TEST(RoundTrip, TheTimeoutFollowsThePathAndBacksOffToACeiling) {
  RoundTrip trip;
  for (int i = 0; i < 100; ++i) trip.sample(2ms);
  EXPECT_TRUE(trip.timeout(0) >= 2ms && trip.timeout(0) < 4ms);
  EXPECT_TRUE(trip.timeout(6) >= 4 * trip.timeout(0));
  EXPECT_TRUE(trip.timeout(UINT32_MAX) == trip.timeout(100) && trip.timeout(100) <= 1s);
  for (int i = 0; i < 100; ++i) trip.sample(i % 2 == 0 ? 1ms : 3ms);
  EXPECT_TRUE(trip.timeout(0) > 3ms);
  for (int i = 0; i < 100; ++i) trip.sample(300ms);
  EXPECT_TRUE(trip.timeout(0) >= 299ms) << "polls would outrun their answers";
}

TEST(RoundTrip, OneShortSampleEndsTheLongTimeoutsThatAPeersPauseLeft) {
  RoundTrip trip;
  for (const Duration sample : std::array<Duration, 4>{500us, 25s, 24s, 500us}) trip.sample(sample);
  EXPECT_TRUE(trip.timeout(UINT32_MAX) <= 100ms);
}

}  // namespace
}  // namespace weir::host
