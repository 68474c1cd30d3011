// How fast ranks' trees are, alone and beside a switch, and what the search for the split costs.
#include <gmock/gmock.h>

#include <iostream>

#include "dataplane/base/text.hpp"
#include "tests/sim/scenario.hpp"

namespace weir::sim::split_test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::Gt;

enum class Server : uint8_t { kNone, kOnePort, kPortForEachHost };

// Of each call.
struct Measured {
  std::vector<double> rings;  // The speed of a ring with the same headers is 1.
  std::vector<double> switch_shares;

  std::vector<double> from(ptrdiff_t call) const { return {rings.begin() + call, rings.end()}; }
};

struct Variant {
  wire::Encoding encoding = wire::Encoding::kNative;  // Of every other call.
  uint32_t depth = 1;
  double bits_per_second = 100e6;
};

// On equal links with short queues.
Measured measure(uint16_t hosts, Server server, size_t calls, uint64_t bytes = 2 << 20,
                 Variant variant = {}) {
  const wire::Encoding encoding = variant.encoding;
  LinkModel link{.bits_per_second = variant.bits_per_second,
                 .delay = 50us,
                 .queue_bytes = 480'000,
                 .mtu = 1500};
  Cluster cluster(Random(1));
  const Star star(cluster.network(), hosts, 1, [&] { return link; });
  cluster.add_switch(server == Server::kPortForEachHost ? star.hub : star.switches[0],
                     {.mtu = link.mtu});
  Workload workload(hosts, false, Random(hosts));
  for (size_t call = 0; call < calls; ++call) {
    const bool is_encoded = encoding != wire::Encoding::kNative && call % 2 == 1;
    workload.add(is_encoded ? wire::Call{.count = bytes / 4, .encoding = encoding}
                            : wire::Call{.count = bytes / 8, .dtype = wire::Dtype::kI64},
                 Placement::kInPlace);
  }
  workload.add({.count = 1}, Placement::kInPlace);  // Its start is the last one's end.
  JobPlan job = cluster.plan("job", std::move(workload), star.hosts);
  for (RankModel& rank : job.ranks) {
    rank.settings.trees[0].may_fill_path = true;
    rank.depth = variant.depth;
  }
  server == Server::kNone ? take_switch_as_rendezvous(job) : give_rank_trees(job);

  constexpr double kWireBytesOfAChunk = 1538.0 / 1400;
  const std::chrono::duration<double> ring(2.0 * (hosts - 1) / hosts * 8 * kWireBytesOfAChunk *
                                           static_cast<double>(bytes) / link.bits_per_second);
  Ranks ranks;
  Time start;
  Measured measured;
  job.ranks[0].on_call = [&](size_t step) {
    const Duration time = cluster.now() - std::exchange(start, cluster.now());
    if (step == 0) return;
    const host::Session& session = ranks[0]->session();
    measured.rings.push_back(ring / time);
    measured.switch_shares.push_back(
        server == Server::kNone ? 0 : session.striper().share_of(session.plan().trees[0]));
  };
  ranks = cluster.launch(job);
  cluster.run_until_exit(ranks);
  expect_success(ranks);
  std::cout << hosts << " hosts, in rings and with the switch's share:";
  for (size_t call = 0; call < measured.rings.size(); ++call)
    std::cout << fmt::format(" {:.2f} ({:.2f})", measured.rings[call],
                             measured.switch_shares[call]);
  std::cout << '\n';
  return measured;
}

TEST(Goodput, RanksAloneMatchARing) {
  for (const uint16_t hosts : {2, 4, 8})
    EXPECT_THAT(measure(hosts, Server::kNone, 3).from(1), Each(Gt(0.96)));
  EXPECT_GT(measure(32, Server::kNone, 1).rings.at(0), 0.9);
}

// Only 32 of them root a tree, and those links carry more.
TEST(Goodput, ALargerJobLosesInProportion) {
  EXPECT_GT(measure(40, Server::kNone, 1).rings.at(0), 0.8);
}

TEST(Goodput, AOnePortServerAddsToTheRanksFromTheThirdCall) {
  const Measured measured = measure(4, Server::kOnePort, 12, 6 << 20);
  EXPECT_THAT(measured.from(2), Each(Gt(0.92)));
  EXPECT_THAT(measured.from(6), Each(Gt(0.93 * 1.125)));
  EXPECT_NEAR(measured.switch_shares.back(), 1.0 / 3, 0.05);
}

TEST(Goodput, CallsInFlightTogetherFindTheRoomToo) {
  const Measured measured =
      measure(4, Server::kOnePort, 8, 2 << 20, {.depth = 2, .bits_per_second = 8e9});
  EXPECT_NEAR(measured.switch_shares.back(), 1.0 / 3, 0.05);
}

TEST(Goodput, ASwitchWithAPortForEachHostTakesAllButAProbe) {
  const Measured measured = measure(8, Server::kPortForEachHost, 4, 4 << 20);
  EXPECT_THAT(measured.rings, Each(Gt(0.95 * 1.75)));
  EXPECT_THAT(measured.from(2), Each(Gt(0.99 * 1.75)));
  EXPECT_THAT(measured.switch_shares, Each(1));
}

TEST(Goodput, CallsThatDifferInCostDoNotMisleadTheSearch) {
  constexpr Variant kMixed{wire::Encoding::kBf16};
  EXPECT_THAT(measure(4, Server::kPortForEachHost, 8, 1 << 20, kMixed).switch_shares, Each(1));
  EXPECT_THAT(measure(4, Server::kOnePort, 8, 2 << 20, kMixed).from(2), Each(Gt(0.9)));
}

}  // namespace
}  // namespace weir::sim::split_test
