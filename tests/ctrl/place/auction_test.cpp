#include <gmock/gmock.h>

#include "ctrl/place/lease/reservation.hpp"
#include "ctrl/place/replay/lockstep.hpp"
#include "tests/ctrl/place/support.hpp"

namespace weir::place {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

// One auction alone, in rounds. At first only `origin` knows of it, or with kNone everyone.
class SingleAuction {
 public:
  SingleAuction(const Cluster& cluster, const Free& free, const Demand& demand, AgentId origin)
      : cluster_(cluster), free_(free), auctions_(cluster.agents()) {
    for (AgentId id = 0; id < cluster.agents(); ++id) {
      if (origin == id || origin == kNone) {
        auctions_[id].emplace(cluster, free, id, Bids{0, 1, demand}, 1s);
      }
    }
    flush();
  }

  // Plays until nobody has more to say. Returns the last round in which a list changed.
  int play(const std::function<bool()>& loses = [] { return false; }) {
    while (!sent_.empty() || has_deadline()) {
      now_ += 1s;
      for (const auto& [from, outgoing] : std::exchange(sent_, {})) {
        for (const AgentId to : cluster_.neighbours(from)) {
          if ((outgoing.to != kNeighbours && outgoing.to != to) || loses()) continue;
          const Bids& bids = std::get<Bids>(outgoing.message);
          if (!auctions_[to]) auctions_[to].emplace(cluster_, free_, to, bids, 1s);
          auctions_[to]->receive(from, bids);
        }
      }
      flush();
    }
    Time last{};
    for (const auto& each : auctions_) last = std::max(last, each.value().last_change());
    return static_cast<int>(last.time_since_epoch() / 1s);
  }

  std::vector<AgentId> winners() const {
    std::vector<AgentId> agents;
    for (const Bid& bid : auctions_[0]->bids().winners) agents.push_back(bid.agent);
    for (const auto& each : auctions_) {
      EXPECT_TRUE(each->bids().winners == auctions_[0]->bids().winners);
    }
    return agents;
  }

 private:
  bool has_deadline() const {
    return std::ranges::any_of(auctions_,
                               [](auto& each) { return each && each->deadline() != kNever; });
  }

  void flush() {
    for (AgentId id = 0; id < auctions_.size(); ++id) {
      Outbox out;
      if (auctions_[id]) auctions_[id]->flush(now_, out);
      for (Outgoing& outgoing : out) {
        check_published(std::get<Bids>(outgoing.message).winners);
        sent_.emplace_back(id, std::move(outgoing));
      }
    }
  }

  // No bid is above the one before it, or above what its host has bid after the same winners.
  void check_published(const std::vector<Bid>& winners) {
    uint64_t path = 0;
    uint32_t before = Auction::kMaxBid;
    for (const Bid& bid : winners) {
      path = Random{path, bid.agent}.next();
      EXPECT_LE(bid.value, std::exchange(before, bid.value));
      EXPECT_LE(bid.value, published_.emplace(path, bid.value).first->second);
    }
  }

  const Cluster& cluster_;
  const Free& free_;
  std::vector<std::optional<Auction>> auctions_;
  std::vector<std::pair<AgentId, Outgoing>> sent_;
  std::map<uint64_t, uint32_t> published_;
  Time now_{};
};

// What one scheduler would do with the same utilities.
std::vector<AgentId> greedy(const Cluster& cluster, const Free& free, const Demand& demand) {
  std::vector<Bidder> bidders;
  for (AgentId id = 0; id < cluster.agents(); ++id) bidders.emplace_back(cluster, free, id, demand);
  std::vector<AgentId> winners;
  while (winners.size() < demand.slots) {
    std::pair<uint32_t, AgentId> best{kNone, kNone};
    for (AgentId id = 0; id < bidders.size(); ++id) {
      if (const auto utility = bidders[id].utility()) {
        best = std::min(best, {static_cast<uint32_t>((1 - *utility) * Auction::kBidPerSlot), id});
      }
    }
    if (best.second == kNone) break;
    winners.push_back(best.second);
    for (Bidder& bidder : bidders) bidder.pass(best.second);
  }
  return winners;
}

Free partly_used(const Cluster& cluster, Random& random) {
  Free free = cluster.capacity();
  for (uint64_t& amount : free) amount = amount * random.below(5) / 4;
  return free;
}

Demand any_demand(Random& random) {
  Demand demand = gpus(1 + random.below(12), 1 + random.below(8));
  demand.cpus = random.below(12) * kWholeDevice;
  demand.max_per_host = 1 + random.below(6);
  demand.policy = static_cast<Policy>(random.below(4));
  demand.weights = static_cast<Weights>(random.below(4));
  return demand;
}

TEST(Auction, AgreesOnTheGreedyChoiceWithinSlotsTimesDiameterRoundsAndBidsNeverRise) {
  for (const auto& [leaves, per_leaf] : {std::pair{1, 2}, {2, 3}, {3, 3}, {5, 4}, {6, 8}}) {
    const Cluster cluster(leaf_spine(leaves, per_leaf));
    for (uint64_t seed = 0; seed < 24; ++seed) {
      SCOPED_TRACE(fmt::format("{} agents, seed {}", cluster.agents(), seed));
      Random random{seed, cluster.agents()};
      const Free free = partly_used(cluster, random);
      const Demand demand = any_demand(random);
      // A call for bids first takes one diameter to reach everyone.
      const bool is_called = seed % 2 == 0;
      SingleAuction auction(cluster, free, demand,
                            is_called ? random.below(cluster.agents()) : kNone);
      EXPECT_LE(auction.play(), (demand.slots + (is_called ? 1 : 0)) * cluster.diameter());
      EXPECT_EQ(auction.winners(), greedy(cluster, free, demand));
    }
  }
}

TEST(Auction, ComesToTheSameEndWhenAFifthOfTheBidsIsLost) {
  const Cluster cluster(leaf_spine(4, 5));
  for (uint64_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const Free free = partly_used(cluster, random);
    const Demand demand = any_demand(random);
    SingleAuction auction(cluster, free, demand, 0);
    auction.play([&] { return random.chance(0.2); });
    EXPECT_EQ(auction.winners(), greedy(cluster, free, demand));
  }
}

class Bidding : public testing::Test {
 protected:
  uint64_t& left(const std::string& node, Cluster::Kind kind) {
    return free[cluster.of(cluster.fabric().node_id(node), kind)];
  }
  void fill_links(const std::string& node, const std::string& peers) {
    const NodeId id = cluster.fabric().node_id(node);
    for (const plan::Network::Port& port : cluster.network().ports(id)) {
      if (cluster.network().name(port.peer).starts_with(peers)) free[port.link] = kGbit / 10;
    }
  }
  std::vector<AgentId> winners(Demand demand, Policy policy, Weights weights) {
    demand.policy = policy;
    demand.weights = weights;
    SingleAuction auction(cluster, free, demand, 0);
    auction.play();
    return auction.winners();
  }
  uint64_t allocated(const Reservation& reservation, const std::string& a, const std::string& b) {
    uint64_t amount = 0;
    for (const Allocation& allocation : reservation.allocations) {
      if (cluster.describe(allocation.resource)
              .starts_with(fmt::format("the link between '{}' and '{}", a, b))) {
        amount += allocation.amount;
      }
    }
    return amount;
  }

  Cluster cluster{leaf_spine(3, 2)};
  Free free = cluster.capacity();
};

TEST_F(Bidding, EachPolicyHasItsOrderWhichEqualWeightsKeep) {
  left("h0", Cluster::kGpus) = 2 * kWholeDevice;
  left("h1", Cluster::kCpus) = 4 * kWholeDevice;
  left("h2", Cluster::kGpus) = 1 * kWholeDevice;
  Demand demand = gpus(2);
  demand.cpus = kWholeDevice;
  EXPECT_THAT(winners(demand, Policy::kPacking, Weights::kNeither), ElementsAre(3, 3));
  EXPECT_THAT(winners(demand, Policy::kDominantShare, Weights::kNeither), ElementsAre(3, 4));
  EXPECT_THAT(winners(demand, Policy::kMostFree, Weights::kNeither), ElementsAre(1, 3));
  EXPECT_THAT(winners(demand, Policy::kFewestFree, Weights::kNeither), ElementsAre(2, 0));
  demand.max_per_host = 1;
  for (const Policy policy :
       {Policy::kPacking, Policy::kDominantShare, Policy::kMostFree, Policy::kFewestFree}) {
    EXPECT_EQ(winners(demand, policy, Weights::kBoth)[0],
              winners(demand, policy, Weights::kNeither)[0]);
  }
}

TEST_F(Bidding, BandwidthKeepsAJobOffAFullLinkAndInOneRack) {
  fill_links("h1", "leaf");
  EXPECT_THAT(winners(gpus(5), Policy::kPacking, Weights::kNeither), ElementsAre(0, 0, 0, 0, 1));
  EXPECT_THAT(winners(gpus(5), Policy::kPacking, Weights::kBandwidth), ElementsAre(2, 2, 2, 2, 3));
}

TEST_F(Bidding, AJobOfTwoRacksAvoidsTheOneWithFullUplinks) {
  fill_links("leaf0", "spine");
  Demand demand = gpus(3);
  demand.max_per_host = 1;
  EXPECT_THAT(winners(demand, Policy::kPacking, Weights::kNeither), ElementsAre(0, 1, 2));
  EXPECT_THAT(winners(demand, Policy::kPacking, Weights::kBandwidth), ElementsAre(2, 3, 4));
}

TEST_F(Bidding, AggregationTakesAWideJobToFreeMemoryUnlessItSendsNothing) {
  left("leaf0", Cluster::kMemory) = kMiB - 1;
  Demand demand = gpus(3);
  demand.max_per_host = 1;
  EXPECT_THAT(winners(demand, Policy::kPacking, Weights::kBandwidth), ElementsAre(0, 1, 2));
  EXPECT_THAT(winners(demand, Policy::kPacking, Weights::kAggregation), ElementsAre(2, 3, 4));
  EXPECT_THAT(winners(demand, Policy::kPacking, Weights::kBoth), ElementsAre(2, 3, 4));
  demand.rate_bps = demand.min_rate_bps = 0;
  EXPECT_THAT(winners(demand, Policy::kPacking, Weights::kBoth), ElementsAre(0, 1, 2));
}

TEST_F(Bidding, AggregationKeepsANarrowJobFromFreeMemory) {
  left("leaf1", Cluster::kMemory) = kMiB - 1;
  EXPECT_THAT(winners(gpus(5), Policy::kPacking, Weights::kBandwidth), ElementsAre(0, 0, 0, 0, 1));
  EXPECT_THAT(winners(gpus(5), Policy::kPacking, Weights::kBoth), ElementsAre(2, 2, 2, 2, 3));
  EXPECT_THAT(winners(gpus(2), Policy::kPacking, Weights::kBoth), ElementsAre(2, 2));
}

TEST_F(Bidding, TwoHostsLeaveTheSecondHalfOfAnAggregatorToWiderJobs) {
  const auto reserved = [&](const std::vector<Share>& shares) {
    return reserve(cluster, free, gpus(shares.size(), 8), shares).placement;
  };
  const NodeId leaf = cluster.fabric().node_id("leaf0");
  EXPECT_THAT(reserved({{0, 1}, {1, 1}}).aggregators, ElementsAre(leaf));
  left("leaf0", Cluster::kMemory) = kMiB;
  EXPECT_THAT(reserved({{0, 1}, {1, 1}}).aggregators, ElementsAre());
  EXPECT_EQ(reserved({{0, 1}, {1, 1}}).rate_bps, 8 * kGbit);
  EXPECT_THAT(reserved({{0, 1}, {1, 1}, {2, 1}}).aggregators, ElementsAre(leaf));
}

TEST(RankTrees, GiveThreeHostsExactlyThreeQuartersOfALink) {
  const Cluster cluster(leaf_spine(1, 3));
  Demand demand = gpus(3, 10);
  demand.memory_bytes = 3 * kMiB;
  const Reservation trees = reserve(cluster, cluster.capacity(), demand, {{0, 1}, {1, 1}, {2, 1}});
  EXPECT_EQ(trees.placement.rate_bps, floor_for(cluster, demand.rate_bps, 0.75));
}

TEST(RankTrees, LoadAHostsLinkAsARingDoesUpTo32Hosts) {
  EXPECT_DOUBLE_EQ(flows_of_rank_trees(1, 2), 1);
  EXPECT_DOUBLE_EQ(flows_of_rank_trees(1, 32), 2.0 * 31 / 32);
  EXPECT_DOUBLE_EQ(flows_of_rank_trees(63, 64), (64.0 + 30) / 32);
  EXPECT_DOUBLE_EQ(flows_of_rank_trees(4, 8), 4);
}

TEST_F(Bidding, ALeafSendsOneFlowUpOnlyIfItHasTheMemory) {
  const std::vector<Share> all = {{0, 1}, {1, 1}, {2, 1}, {3, 1}};
  const Reservation merged = reserve(cluster, free, gpus(4, 8), all);
  EXPECT_EQ(merged.placement.rate_bps, 8 * kGbit);
  EXPECT_EQ(allocated(merged, "leaf0", "spine"), 8 * kGbit);
  EXPECT_EQ(allocated(merged, "h3", "leaf1"), 8 * kGbit);

  left("leaf0", Cluster::kMemory) = 0;
  const Reservation passed = reserve(cluster, free, gpus(4, 8), all);
  EXPECT_EQ(passed.placement.rate_bps, 5 * kGbit);
  EXPECT_EQ(allocated(passed, "leaf0", "spine"), 10 * kGbit);

  // On the ranks' trees, a host's link carries 3/2 of the rate and a leaf's uplink twice the rate.
  left("leaf1", Cluster::kMemory) = left("leaf2", Cluster::kMemory) = 0;
  left("spine0", Cluster::kMemory) = 0;
  const Reservation served = reserve(cluster, free, gpus(4, 8), all);
  EXPECT_EQ(served.placement.rate_bps, 5 * kGbit);
  EXPECT_EQ(allocated(served, "h0", "leaf0"), 15 * kGbit / 2);
  EXPECT_EQ(allocated(served, "h3", "leaf1"), 15 * kGbit / 2);
  EXPECT_EQ(allocated(served, "leaf0", "spine"), 10 * kGbit);
  EXPECT_THAT(cluster.describe(served.bottleneck), HasSubstr("spine"));
}

TEST(Cluster, ARacksUplinksHaveDifferentOwnersInIt) {
  const Cluster cluster(leaf_spine(3, 4));
  for (const AgentId first : {0, 4, 8}) {
    const auto& uplinks = cluster.uplinks(first);
    ASSERT_EQ(uplinks.size(), 2);
    EXPECT_NE(cluster.owner(uplinks[0]), cluster.owner(uplinks[1]));
    for (const plan::LinkId link : uplinks) EXPECT_EQ(cluster.rack(cluster.owner(link)), first);
  }
}

TEST(Cluster, ARackReachesPastItsHostsDpus) {
  const Cluster cluster(config::parse_fabric("fabric", R"(
version: 1
nodes: {a: &h {role: host, gpus: 1}, b: *h, c: *h, dpu: {role: dpu}, s: &s {role: switch}, t: *s}
links: [{ends: [a, dpu]}, {ends: [dpu, s]}, {ends: [b, s]}, {ends: [c, t]}, {ends: [s, t]}]
)"));
  EXPECT_THAT(cluster.rack_mates(0), ElementsAre(0, 1));
  EXPECT_THAT(cluster.uplinks(0), ElementsAre(4));
}

TEST(Agents, AJobQueuesWithItsReasonAndIsPlacedWhenAnotherGoes) {
  const Cluster cluster(leaf_spine(1, 2));
  Lockstep agents(cluster, 1);
  const auto settle = [&](const Message& request) {
    const JobId id = agents.serve(0, request).id;
    while (agents.next() != kNever) agents.advance(agents.next());
    return agents.agent(0).origin().describe(id, agents.now());
  };
  Demand wide = gpus(2, 8);
  wide.max_per_host = 1;
  EXPECT_EQ(settle(Submit{1, "a", wide, kMaxTerm}).placement.rate_bps, 8 * kGbit);
  EXPECT_EQ(settle(Submit{2, "b", wide, kMaxTerm}).reason,
            "the link between 'h1' and 'leaf0' leaves it 2 Gbit/s, and it needs 4 Gbit/s");
  EXPECT_EQ(settle(Submit{3, "c", gpus(7), kMaxTerm}).reason,
            "the hosts have CPUs and GPUs for 6 of its 7 workers");
  EXPECT_THAT(settle(Submit{4, "d", gpus(9), kMaxTerm}).reason, HasSubstr("can never fit"));
  EXPECT_EQ(settle(Submit{5, "e", gpus(1), kMaxTerm}).state, JobView::State::kPlaced);

  settle(Release{1});
  EXPECT_EQ(agents.agent(0).origin().describe(2, agents.now()).state, JobView::State::kPlaced);
  // A late copy of its submission does not bring it back.
  EXPECT_EQ(settle(Submit{1, "a", wide, kMaxTerm}).state, JobView::State::kEnded);
}

}  // namespace
}  // namespace weir::place
