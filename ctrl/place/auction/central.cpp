#include "ctrl/place/auction/central.hpp"

#include <optional>
#include <tuple>

#include "ctrl/place/lease/reservation.hpp"

namespace weir::place {
namespace {

struct Offer {
  Share room;
  uint64_t rate_bps = 0;  // What its own link has left for the job.
};

std::vector<Share> fill_from(const Cluster& cluster, AgentId start, std::vector<Offer> offers,
                             uint32_t slots) {
  std::vector<Share> shares;
  while (slots != 0) {
    // Two hops lie between the hosts of a rack, and none is nearer than that.
    const auto best = std::ranges::max_element(offers, {}, [&](const Offer& offer) {
      const uint32_t hops =
          cluster.hops().between(cluster.host(start), cluster.host(offer.room.agent));
      return std::tuple(offer.rate_bps, kNone - std::max(hops, 2U),
                        std::min(offer.room.slots, slots), kNone - offer.room.slots);
    });
    shares.push_back({best->room.agent, std::min(best->room.slots, slots)});
    slots -= shares.back().slots;
    offers.erase(best);
  }
  return shares;
}

}  // namespace

std::vector<Share> choose_centrally(const Cluster& cluster, const Free& free,
                                    const Demand& demand) {
  std::vector<Offer> offers;
  std::optional<std::tuple<uint64_t, uint64_t, AgentId>> fullest;
  for (AgentId agent = 0; agent < cluster.agents(); ++agent) {
    const NodeId host = cluster.host(agent);
    Offer offer{.room = {agent, room_on(cluster, agent, demand, free)}};
    if (offer.room.slots == 0) continue;
    for (const plan::Network::Port& port : cluster.network().ports(host)) {
      offer.rate_bps = std::max(offer.rate_bps, std::min(free[port.link], demand.rate_bps));
    }
    offers.push_back(offer);
    const std::tuple left(free[cluster.of(host, Cluster::kGpus)],
                          free[cluster.of(host, Cluster::kCpus)], agent);
    if (offer.room.slots == demand.slots && (!fullest || left < *fullest)) fullest = left;
  }
  if (fullest) return {{std::get<AgentId>(*fullest), demand.slots}};

  std::optional<Reservation> best;
  for (AgentId start = 0; start < cluster.agents(); ++start) {
    if (cluster.rack(start) != start) continue;
    Reservation tried =
        reserve(cluster, free, demand, fill_from(cluster, start, offers, demand.slots));
    if (!best || tried.is_better_than(*best)) best = std::move(tried);
  }
  return best->placement.shares;
}

}  // namespace weir::place
