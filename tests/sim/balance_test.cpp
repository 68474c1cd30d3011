// Jobs on two rails, whose shares must follow what happens to one of them.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/sim/scenario.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using host::Balance;
using testing::DoubleNear;
using testing::Each;

using Seconds = std::chrono::duration<double>;

constexpr double kRate = 1e9;
constexpr uint16_t kRailRanks = 2;

// Each switch is behind a link of its own, which limits its tree. Only a test stamps packets.
class Rails {
 public:
  // With calls of 1 MiB, a sync follows each, and applies to the second call after that one.
  Rails(Balance balance, size_t calls, uint32_t mtu = 1500, uint64_t call_bytes = 1 << 20)
      : star_(cluster.network(), kRailRanks, 2, [=] { return LinkModel{.mtu = mtu}; }) {
    for (const Node node : star_.switches) {
      cluster.add_switch(node, {.policy = {.max_window = 64}, .mtu = mtu});
      link_to(node).bits_per_second = kRate;
    }
    Workload workload(kRailRanks, false, Random(1));
    for (size_t call = 0; call < calls; ++call)
      workload.add({.count = call_bytes / 8, .dtype = wire::Dtype::kI64}, Placement::kInPlace);
    job = cluster.plan("job", std::move(workload), star_.hosts);
    for (RankModel& rank : job.ranks) {
      rank.settings.balance = balance;
      rank.latency = 20us;
    }
  }

  LinkModel& first() { return link_to(star_.switches[0]); }
  LinkModel& second() { return link_to(star_.switches[1]); }
  LinkModel& from_second() {
    return cluster.network().first_link(star_.switches[1], star_.hub).model;
  }

  // Gives the second tree's share of each call, which must be the same on every rank.
  std::vector<double> run(const std::function<void(size_t call)>& before_call) {
    std::array<std::vector<double>, kRailRanks> shares;
    for (uint16_t rank = 0; rank < kRailRanks; ++rank) {
      job.ranks[rank].on_call = [&, rank](size_t call) {
        const std::vector<uint32_t>& all = ranks[rank]->session().shares();
        shares[rank].push_back(static_cast<double>(all[1]) / (all[0] + all[1]));
        if (rank == 0) before_call(call);
      };
    }
    ranks = cluster.launch(job);
    cluster.run_until_exit(ranks);
    expect_success(ranks);
    EXPECT_EQ(shares[0], shares[1]);
    return shares[0];
  }

  // From the first call to the end of the last. `at_start` may schedule changes.
  double seconds(const std::function<void()>& at_start) {
    Time start;
    for (RankModel& rank : job.ranks) {
      rank.on_call = [&](size_t call) {
        if (call != 0) return;
        if (start != Time()) at_start();
        start = cluster.now();
      };
    }
    ranks = cluster.launch(job);
    cluster.run_until_exit(ranks);
    expect_success(ranks);
    return Seconds(std::max(ranks[0]->outcome_at(), ranks[1]->outcome_at()) - start).count();
  }

  Cluster cluster{Random(1)};
  JobPlan job;
  Ranks ranks;

 private:
  LinkModel& link_to(Node node) { return cluster.network().first_link(star_.hub, node).model; }

  Star star_;
};

// The bytes of a call that a tree carries in a second, if its link has this rate.
constexpr double goodput(double rate) { return rate / 8 / kRailRanks * 1400 / 1538; }

// The rails' speed, as a part of the best possible. One of them has a quarter of its rate from
// `period` on, and if it `recovers`, only in every other period. Packets that are queued by then
// keep their times, so a little more than 1 is possible.
struct Trouble {
  double rate = kRate;
  Duration period;
  bool recovers = false;
  bool is_first = false;

  double efficiency(Rails& rails, double bytes) const {
    rails.first().bits_per_second = rails.second().bits_per_second = rate;
    LinkModel& link = is_first ? rails.first() : rails.second();
    const int changes = recovers ? 100 : 1;
    const double seconds = rails.seconds([&] {
      for (int change = 1; change <= changes; ++change) {
        rails.cluster.scheduler().after(change * period, [&, change] {
          link.bits_per_second = change % 2 == 0 ? rate : rate / 4;
        });
      }
    });
    double slow_seconds = 0;
    const double span = Seconds(period).count();
    for (int change = 1; change <= changes; change += 2)
      slow_seconds += std::clamp(seconds - change * span, 0.0, recovers ? span : seconds);
    return bytes / goodput(rate) / (2 * seconds - 0.75 * slow_seconds);
  }
};

TEST(Balance, ALongCallLeavesATreeThatSlowsDown) {
  for (const bool is_first : {false, true}) {
    for (const auto& [rate, period] : {std::pair<double, Duration>{kRate, 4ms}, {80e6, 50ms}}) {
      Rails rails(Balance::kTelemetry, 1, 1500, 4 << 20);
      EXPECT_GT((Trouble{rate, period, false, is_first}.efficiency(rails, 4 << 20)), 0.98);
    }
  }
  Rails rails(Balance::kStall, 1, 1500, 4 << 20);
  EXPECT_LT((Trouble{kRate, 4ms}.efficiency(rails, 4 << 20)), 0.5);
}

TEST(Balance, CallsFollowTroubleThatComesAndGoes) {
  for (const bool is_first : {false, true}) {
    Rails rails(Balance::kTelemetry, 4, 1500, 2 << 20);
    EXPECT_GT((Trouble{80e6, 300ms, true, is_first}.efficiency(rails, 8 << 20)), 0.97);
  }
}

TEST(Balance, AStreamOfShortCallsFollowsLikeOneLongCall) {
  for (const uint32_t threads : {1, 2}) {
    Rails rails(Balance::kTelemetry, 64, 1500, 64 << 10);
    for (RankModel& rank : rails.job.ranks) {
      rank.depth = 16;
      rank.threads = threads;
    }
    EXPECT_GT((Trouble{80e6, 50ms}.efficiency(rails, 4 << 20)), 0.98);
  }
}

TEST(Balance, SegmentsLeaveNoPauseOnSoundRails) {
  // The last delay leaves only 20 round trips, so the windows' opening counts.
  for (const auto& [delay, least] :
       {std::pair<Duration, double>{2us, 0.98}, {300us, 0.98}, {10ms, 0.9}}) {
    const auto seconds = [&, one_way = delay](Balance balance) {
      Rails rails(balance, 3);
      rails.first().delay = rails.second().delay = one_way;
      return rails.seconds([] {});
    };
    EXPECT_GT(seconds(Balance::kStatic) / seconds(Balance::kTelemetry), least);
  }
}

// As when others fill a queue on its path. The other tree alone would give 0.5.
TEST(Balance, ATreeWhoseDelayGrowsWinsItsShareBack) {
  Rails rails(Balance::kTelemetry, 1, 1500, 4 << 20);
  rails.first().bits_per_second = rails.second().bits_per_second = 20e6;
  const double seconds = rails.seconds(
      [&] { rails.cluster.scheduler().after(50ms, [&] { rails.second().delay = 50ms; }); });
  EXPECT_GT((4 << 20) / seconds / (2 * goodput(20e6)), 0.7);
}

TEST(Balance, RanksThatDisagreeOnWhetherACallIsLongAreToldOfBothCalls) {
  Rails rails(Balance::kTelemetry, 3);
  rails.second().bits_per_second = 2 * kRate;
  rails.job.ranks[1].wrong_calls[1] = {.count = 1, .dtype = wire::Dtype::kI64};
  const Ranks ranks = rails.cluster.launch(rails.job);
  rails.cluster.run_until_exit(ranks);
  expect_failure(ranks, {wire::Cause::kMismatch}, "call 2: .*allreduce.* and .*allreduce", kNever);
}

TEST(Balance, ACallStartsWithTheSharesOfTheLastSegment) {
  Rails rails(Balance::kTelemetry, 6);
  const auto shares = rails.run([&](size_t call) {
    rails.second().bits_per_second = call == 1 || call == 2 ? kRate / 4 : kRate;
  });
  const auto slowed = DoubleNear(0.2, 0.025);
  EXPECT_THAT(shares, testing::ElementsAre(0.5, 0.5, slowed, slowed, testing::Gt(0.3),
                                           DoubleNear(0.5, 0.04)));
}

TEST(Balance, LeavesASlowTreeBetweenCallsAndComesBack) {
  for (const Balance balance : {Balance::kStall, Balance::kStatic}) {
    Rails rails(balance, 8);
    const auto shares = rails.run([&](size_t call) {
      rails.second().bits_per_second = call == 1 || call == 2 ? kRate / 4 : kRate;
    });
    const auto slowed = DoubleNear(balance == Balance::kStatic ? 0.5 : 0.2, 0.02);
    // The first estimate after the recovery rests on a fifth of a call.
    const auto nearer = DoubleNear(0.5, balance == Balance::kStatic ? 0 : 0.1);
    const auto back = DoubleNear(0.5, balance == Balance::kStatic ? 0 : 0.06);
    EXPECT_THAT(shares, testing::ElementsAre(0.5, 0.5, 0.5, slowed, slowed, nearer, back, 0.5));
  }
}

TEST(Balance, RanksInDifferentModesStillAgree) {
  Rails rails(Balance::kTelemetry, 2);
  rails.job.ranks[1].settings.balance = Balance::kStatic;
  rails.second().bits_per_second = kRate / 4;
  EXPECT_NEAR(rails.run([](size_t) {})[1], 0.2, 0.02);
}

TEST(Balance, StaysPutOnAQuietFabricWithSomeLoss) {
  Rails rails(Balance::kTelemetry, 8);
  rails.second().loss = 0.002;
  EXPECT_THAT(rails.run([](size_t) {}), Each(0.5));
}

// The hop neither stamps nor marks, so only the round trip shows it.
TEST(Balance, TelemetryJudgesACallWithNoSegmentsByItsEnd) {
  const auto next_share = [](Balance balance) {
    Rails rails(balance, 3);
    for (RankModel& rank : rails.job.ranks) rank.settings.sync.least_segmented_chunks = UINT32_MAX;
    return rails.run([&](size_t call) {
      if (call != 0) return;
      rails.cluster.scheduler().after(6ms, [&] { rails.second().bits_per_second = kRate / 4; });
    })[2];
  };
  EXPECT_NEAR(next_share(Balance::kTelemetry), 0.2, 0.03);
  EXPECT_GT(next_share(Balance::kStall), 0.3);
}

TEST(Balance, ATreeWithTooFewChunksToTimeGetsItsShareBack) {
  Rails rails(Balance::kTelemetry, 10, 9000);
  const auto shares = rails.run(
      [&](size_t call) { rails.second().bits_per_second = call < 2 ? kRate / 100 : kRate; });
  EXPECT_LT(shares[2], 0.02);
  EXPECT_EQ(shares.back(), 0.5);
}

TEST(Balance, AbsurdStampsMoveNothing) {
  for (const bool is_random : {false, true}) {
    Rails rails(Balance::kTelemetry, 4);
    Random random(1);
    rails.from_second().rewrites = [&](Datagram& datagram) {
      const size_t offset =
          wire::telemetry_offset(wire::load<wire::Preamble>(datagram.bytes.data()));
      if (offset == 0) return;
      for (size_t at = 0; at < sizeof(wire::Telemetry); ++at) {
        datagram.bytes[offset + at] = static_cast<std::byte>(is_random ? random.next() : 0xff);
      }
    };
    const auto shares = rails.run([&](size_t call) {
      if (call == 0 || is_random) return;
      EXPECT_EQ(rails.ranks[0]->session().plan().trees[1].signals().bottleneck().node, 0xffff);
    });
    EXPECT_THAT(shares, Each(0.5));
  }
}

// Marks do shrink the window, so the tree really is slower for as long as they come.
TEST(Balance, ATreeRecoversFromFalseMarks) {
  Rails rails(Balance::kTelemetry, 6);
  rails.second().delay = 100us;
  const auto shares = rails.run([&](size_t call) {
    rails.second().rewrites = [=](Datagram& datagram) { datagram.marked = call < 3; };
  });
  EXPECT_LT(shares[3], 0.3);
  EXPECT_GT(shares[3], 0.01);
  EXPECT_NEAR(shares.back(), 0.5, 0.03);
}

// It stands before every call, and nothing warns of it.
TEST(Balance, ALongQueueIsNoDeadTree) {
  for (const auto& [queue, most] : {std::pair<Duration, uint32_t>{250ms, 0}, {450ms, 1}}) {
    Rails rails(Balance::kStatic, 6);
    for (RankModel& rank : rails.job.ranks) rank.think = 100ms;
    rails.run([&, delay = queue](size_t call) {
      rails.second().delay = call == 0 ? 2us : delay;
      EXPECT_LE(rails.ranks[0]->failovers(), most);
    });
  }
}

}  // namespace
}  // namespace weir::sim
