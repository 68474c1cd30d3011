#include "ctrl/place/auction/bidder.hpp"

#include "ctrl/place/lease/reservation.hpp"

namespace weir::place {
namespace {

// Scores lie between this and 1. They are positive, so a weight keeps their order, and close
// together, so a crowded link outweighs them.
constexpr double kLowestScore = 0.9;
// The weight of a host under a free aggregator, for a job that has no use for one.
constexpr double kWastingAggregator = 0.95;

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

}  // namespace

Bidder::Bidder(const Cluster& cluster, const Free& free, AgentId self, const Demand& demand)
    : cluster_(cluster),
      free_(free),
      self_(self),
      demand_(demand),
      room_(room_on(cluster, self, demand, free)),
      free_cpus_(static_cast<double>(free[cluster.of(cluster.host(self), Cluster::kCpus)])),
      free_gpus_(static_cast<double>(free[cluster.of(cluster.host(self), Cluster::kGpus)])),
      paths_(cluster, free, cluster.host(self)) {
  if (has_room() && demand.weights != Weights::kNeither) survey_links();
}

void Bidder::survey_links() {
  const plan::Network& network = cluster_.network();
  for (const plan::Network::Port& port : network.ports(cluster_.host(self_))) {
    own_link_bps_ = std::max(own_link_bps_, static_cast<double>(free_[port.link]));
    const uint64_t memory_bytes = free_[cluster_.of(cluster_.switch_at(port), Cluster::kMemory)];
    is_under_aggregator_ |= memory_bytes != 0 && memory_bytes >= demand_.memory_bytes;
  }
  for (const plan::LinkId link : cluster_.uplinks(self_)) {
    uplink_bps_ = std::max(uplink_bps_.value_or(0), static_cast<double>(free_[link]));
  }
  for (const AgentId mate : cluster_.rack_mates(self_)) {
    const auto& ports = network.ports(cluster_.host(mate));
    if (mate == self_ || free_[ports[0].link] >= demand_.min_rate_bps) {
      rack_room_ += room_on(cluster_, mate, demand_, free_);
    }
  }
}

void Bidder::pass(AgentId winner) {
  ++prefix_.slots;
  prefix_.own += winner == self_ ? 1 : 0;
  prefix_.in_rack += cluster_.rack(winner) == cluster_.rack(self_) ? 1 : 0;
  if (winner == self_ || winner == prefix_.last || demand_.weights == Weights::kNeither) return;
  prefix_.last = winner;
  ++prefix_.other_hosts;
  const uint32_t hops = cluster_.hops().between(cluster_.host(winner), cluster_.host(self_));
  if (hops >= prefix_.nearest_hops) return;
  prefix_.nearest = winner;
  prefix_.nearest_hops = hops;
}

std::optional<double> Bidder::utility() {
  if (prefix_.own >= room_) return std::nullopt;
  double value = kLowestScore + (1 - kLowestScore) * std::clamp(score(), 0.0, 1.0);
  // One flow leaves a host, so only its first slot costs the network anything.
  if (prefix_.own != 0) return value;
  if (demand_.weighs(Weights::kBandwidth)) value *= bandwidth_weight({});
  if (demand_.weighs(Weights::kAggregation)) value *= aggregation_weight();
  return value;
}

double Bidder::score() const {
  const auto cpus = static_cast<double>(demand_.cpus);
  const auto gpus = static_cast<double>(demand_.gpus);
  const auto most_cpus = static_cast<double>(cluster_.most_cpus());
  const auto most_gpus = static_cast<double>(cluster_.most_gpus());
  const double cpus_left = free_cpus_ - cpus * (prefix_.own + 1);
  const double gpus_left = free_gpus_ - gpus * (prefix_.own + 1);
  switch (demand_.policy) {
    case Policy::kDominantShare: {
      const auto share_left = [&](double left, Cluster::Kind kind) {
        const uint64_t all = cluster_.capacity()[cluster_.of(cluster_.host(self_), kind)];
        return all == 0 ? 1 : left / static_cast<double>(all);
      };
      return std::min(share_left(cpus_left, Cluster::kCpus), share_left(gpus_left, Cluster::kGpus));
    }
    case Policy::kMostFree:
      return ratio(gpus_left, most_gpus);
    case Policy::kFewestFree:
      return 1 - ratio(gpus_left, most_gpus);
    default: {  // The dot product of what the host has free and all that it would take.
      const double alignment = ratio(cpus * free_cpus_, most_cpus * most_cpus) +
                               ratio(gpus * free_gpus_, most_gpus * most_gpus);
      return (prefix_.own + slots_it_can_take()) * alignment / 2;
    }
  }
}

// Returns the share of its rate that the job could get, reduced by the load that it would add to
// links. Counts the path to the nearest winner, and the paths to hosts that must still be added.
double Bidder::bandwidth_weight(Flows flows) {
  if (slots_it_can_take() == demand_.slots || demand_.rate_bps == 0) return 1;
  double narrowest_bps = own_link_bps_;
  double utilisation = 0;
  if (prefix_.nearest != kNone) {
    const WidestPaths::Path path = paths_.from(cluster_.host(prefix_.nearest));
    narrowest_bps = path.narrowest_bps;
    utilisation = path.utilisation;
  }
  utilisation += 2 * hosts_to_follow() / (own_link_bps_ + 1);
  narrowest_bps /= flows.on_path;
  utilisation *= flows.on_path;
  if (uplink_bps_ && rack_room_ < prefix_.in_rack + slots_left()) {
    // Nobody knows which rack will follow, so its uplink is taken to be like this one's.
    narrowest_bps = std::min(narrowest_bps, *uplink_bps_ / flows.on_uplink);
    utilisation += 2 * flows.on_uplink / (*uplink_bps_ + 1);
  }
  const auto rate_bps = static_cast<double>(demand_.rate_bps);
  return std::min(1.0, narrowest_bps / rate_bps) / (1 + rate_bps * utilisation);
}

// Returns what the job keeps of its bandwidth weight if it has to run on its ranks' trees. On one
// or two hosts they cost nothing, so such a job starts elsewhere and leaves the rack to wider ones.
double Bidder::aggregation_weight() {
  const uint32_t all = hosts();
  if (all <= 2) return is_under_aggregator_ && prefix_.slots == 0 ? kWastingAggregator : 1;
  if (is_under_aggregator_) return 1;
  const Flows flows{flows_of_rank_trees(1, all), flows_of_rank_trees(all / 2, all)};
  return ratio(bandwidth_weight(flows), bandwidth_weight({}));
}

}  // namespace weir::place
