// Paths that are narrower than their ends, and addresses that change.
#include <gtest/gtest.h>

#include "tests/sim/outage.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;

// A hop that drops what is too long, and tells nobody.
Link& any_hops_link(Outage& o) {
  const Outage::Hop hop = o.any_hop(o.any_tree());
  const Node end = o.random.pick({hop.child, hop.parent->node()});
  return o.random.chance(0.5) ? o.uplink(end) : o.downlink(end);
}

TEST(Paths, ANarrowHopCostsOnlyASmallerChunk) {
  uint32_t narrowed = 0;
  for_each_seed(100, [&](Random random) {
    Outage o(random, {.is_planned = random.chance(0.5), .is_calm = random.chance(0.5)});
    const uint32_t mtu = o.random.between(356, o.chunk_bytes + 150);
    any_hops_link(o).model.mtu = mtu;
    for (RankModel& rank : o.job.ranks) rank.first_call_delay = 1s;
    o.launch();
    o.run_until_any([](const Rank* rank) { return rank->joined_at() != kNever; }, 10s);
    const Rank& first = **std::ranges::min_element(o.ranks, {}, &Rank::joined_at);
    ASSERT_NE(first.joined_at(), kNever) << first.failure().reason;
    const uint32_t best = std::min(o.chunk_bytes, wire::chunk_bytes_for_mtu(mtu));
    narrowed += best < o.chunk_bytes;
    EXPECT_LE(first.session().chunk_bytes(), best);
    // Heavy loss may pass for a narrower hop.
    if (o.uplink(o.star.hosts[0]).model.loss <= 0.002) {
      EXPECT_EQ(first.session().chunk_bytes(), best);
    }
    o.expect_to_finish();
  });
  EXPECT_GT(narrowed, 0U);
}

TEST(Paths, APathThatCarriesNoChunkIsRefused) {
  for_each_seed(10, [](Random random) {
    Outage o(random, {.is_planned = false, .trees = 1});
    o.downlink(o.star.hosts[1]).model.mtu = 350;
    o.launch();
    o.cluster.run_until_exit(o.ranks);
    expect_failure(o.ranks, {wire::Cause::kRefused}, "the MTU between rank 1 and the switch",
                   kNever);
  });
}

TEST(Paths, RanksAreMappedAnewInMidJob) {
  for_each_seed(40, [](Random random) {
    Outage o(random, {.is_planned = random.chance(0.5), .is_calm = true, .hosts_refuse = true});
    o.slow_down(o.random.pick<Duration>({0s, 50ms}));
    o.launch();
    for (uint8_t number = 1; number < 6; ++number) {
      o.cluster.run_for(o.random.up_to(o.random.pick<Duration>({100us, 3ms, 500ms})));
      Rank& rank = *o.ranks[o.random.below(o.ranks.size())];
      rank.remap(alias_of(rank.model().host, o.random.pick<uint8_t>({0, number})), true);
    }
    o.expect_to_finish();
  });
}

// Its lanes still send to its old address, since it has sent them nothing.
TEST(Paths, AnIdleRankAtANewAddressHearsOfAFailover) {
  for_each_seed(20, [](Random random) {
    Outage o(random, {.is_planned = false, .trees = 2, .calls = 3, .is_calm = true});
    o.job.ranks[0].compute = [](size_t /*step*/) { return Duration(5s); };
    o.job.ranks[0].depth = 1;
    o.launch();
    Rank& idle = *o.ranks[0];
    o.run_until_any([&](const Rank* /*rank*/) { return idle.calls_finished() == 1; }, 10s);
    o.cluster.run_for(100ms);
    idle.remap(alias_of(idle.model().host, 1), false);
    // The others wait in their second call, so only they can notice this.
    const std::vector<uint32_t>& shares = o.ranks[1]->session().shares();
    o.uplink(o.star.switches[shares[0] >= shares[1] ? 0 : 1]).model.blocks = is_data;
    o.cluster.run_for(2s);
    EXPECT_NE(idle.failovers(), 0U);
    o.expect_to_finish();
  });
}

// Whoever knows the key or the nonce may send from any address, but cannot get the echo from there.
TEST(Paths, CopiesFromElsewhereMoveNothingAndGetLessBack) {
  uint32_t answers = 0;
  for_each_seed(40, [&](Random random) {
    Outage o(random, {.is_planned = random.chance(0.5), .trees = 1, .is_calm = true});
    Network& network = o.cluster.network();
    int64_t credit = 0;
    const wire::Endpoint victim =
        network.bind_any(alias_of(o.star.hub, 1), [&](const Datagram& got) {
          ++answers;
          EXPECT_GE(credit -= static_cast<int64_t>(got.bytes.size()), 0);
        });
    o.uplink(o.star.hosts[0]).model.rewrites = [&](Datagram& sent) {
      if (node_of(sent.to.address) == o.star.hub) return;  // The controller.
      if (network.process_of(victim) == victim)
        network.add_to_process(victim, network.process_of(sent.from));
      o.cluster.scheduler().after(o.random.up_to(1ms), [&, copy = sent]() mutable {
        copy.from = victim;
        credit += static_cast<int64_t>(copy.bytes.size());
        network.send(copy);
      });
    };
    o.launch();
    o.expect_to_finish();
  });
  EXPECT_GT(answers, 0U);
}

}  // namespace
}  // namespace weir::sim
