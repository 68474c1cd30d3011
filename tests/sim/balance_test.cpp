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

constexpr double kRate = 1e9;
constexpr uint16_t kRailRanks = 2;

// Each switch is behind a link of its own, which limits its tree. Only a test stamps packets.
class Rails {
 public:
  // A sync follows each call, and its outcome applies to the second call after that one.
  Rails(Balance balance, size_t calls, uint32_t mtu = 1500)
      : star_(cluster.network(), kRailRanks, 2, [=] { return LinkModel{.mtu = mtu}; }) {
    for (const Node node : star_.switches) {
      cluster.add_switch(node, {.policy = {.max_window = 64}, .mtu = mtu});
      link_to(node).bits_per_second = kRate;
    }
    Workload workload(kRailRanks, false, Random(1));
    for (size_t call = 0; call < calls; ++call)
      workload.add({.count = (1 << 20) / 8, .dtype = wire::Dtype::kI64}, Placement::kInPlace);
    job = cluster.plan("job", std::move(workload), star_.hosts);
    for (RankModel& rank : job.ranks) {
      rank.settings.balance = balance;
      rank.latency = 20us;
    }
  }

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

  Cluster cluster{Random(1)};
  JobPlan job;
  Ranks ranks;

 private:
  LinkModel& link_to(Node node) { return cluster.network().first_link(star_.hub, node).model; }

  Star star_;
};

TEST(Balance, LeavesASlowTreeAndComesBack) {
  for (const Balance balance : {Balance::kTelemetry, Balance::kStall, Balance::kStatic}) {
    Rails rails(balance, 8);
    const auto shares = rails.run([&](size_t call) {
      rails.second().bits_per_second = call == 1 || call == 2 ? kRate / 4 : kRate;
    });
    const auto slowed = DoubleNear(balance == Balance::kStatic ? 0.5 : 0.2, 0.02);
    // The first estimate after the recovery rests on a fifth of a call.
    const auto back = DoubleNear(0.5, balance == Balance::kStatic ? 0 : 0.06);
    EXPECT_THAT(shares, testing::ElementsAre(0.5, 0.5, 0.5, slowed, slowed, back, back, 0.5));
  }
}

TEST(Balance, RanksInDifferentModesStillAgree) {
  Rails rails(Balance::kTelemetry, 3);
  rails.job.ranks[1].settings.balance = Balance::kStatic;
  rails.second().bits_per_second = kRate / 4;
  EXPECT_NEAR(rails.run([](size_t) {})[2], 0.2, 0.02);
}

TEST(Balance, StaysPutOnAQuietFabricWithSomeLoss) {
  Rails rails(Balance::kTelemetry, 8);
  rails.second().loss = 0.002;
  EXPECT_THAT(rails.run([](size_t) {}), Each(0.5));
}

// The hop neither stamps nor marks, so only the round trip shows it.
TEST(Balance, TelemetryJudgesACallByItsEnd) {
  const auto next_share = [](Balance balance) {
    Rails rails(balance, 3);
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
  Rails rails(Balance::kTelemetry, 10);
  rails.second().delay = 100us;
  const auto shares = rails.run([&](size_t call) {
    rails.second().rewrites = [=](Datagram& datagram) { datagram.marked = call < 3; };
  });
  EXPECT_LT(shares[4], 0.3);
  EXPECT_GT(shares[4], 0.01);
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
