#include "ctrl/place/job.hpp"

#include "ctrl/plan/model/problem.hpp"
#include "dataplane/base/text.hpp"

namespace weir::place {

std::string bps_text(uint64_t rate_bps) { return plan::rate_text(static_cast<double>(rate_bps)); }

std::string lack_of_room(const Cluster& cluster, const Demand& demand, const Free& free) {
  uint32_t room = 0;
  for (AgentId agent = 0; agent < cluster.agents() && room < demand.slots; ++agent) {
    room += room_on(cluster, agent, demand, free);
  }
  if (room >= demand.slots) return "";
  return fmt::format("the hosts have CPUs and GPUs for {} of its {} workers", room, demand.slots);
}

void check_possible(const Cluster& cluster, const Demand& demand) {
  if (demand.slots == 0 || demand.slots > kMaxSlots) {
    throw Error(fmt::format("a job has 1 to {} workers, not {}", kMaxSlots, demand.slots));
  }
  if (const std::string lack = lack_of_room(cluster, demand, cluster.capacity()); !lack.empty()) {
    throw Error(
        fmt::format("it can never fit: with {:g} CPUs and {:g} GPUs a worker, {} when all are idle",
                    static_cast<double>(demand.cpus) / kWholeDevice,
                    static_cast<double>(demand.gpus) / kWholeDevice, lack));
  }
  if (demand.min_rate_bps > demand.rate_bps) throw Error("its least rate is more than its rate");
  uint32_t room = 0;
  for (AgentId agent = 0; agent < cluster.agents(); ++agent) {
    const uint32_t own = room_on(cluster, agent, demand, cluster.capacity());
    const auto is_fast = [&](const plan::Network::Port& port) {
      return cluster.capacity()[port.link] >= demand.min_rate_bps;
    };
    const auto& ports = cluster.network().ports(cluster.host(agent));
    if (own == demand.slots || std::ranges::any_of(ports, is_fast)) room += own;
  }
  if (room < demand.slots) {
    throw Error(fmt::format("it can never fit: too few hosts have a link of {}",
                            bps_text(demand.min_rate_bps)));
  }
}

uint64_t floor_for(const Cluster& cluster, uint64_t rate_bps, double share) {
  const uint64_t most_bps = std::min(rate_bps, cluster.slowest_link_bps());
  return std::min(most_bps, static_cast<uint64_t>(static_cast<double>(most_bps) * share));
}

}  // namespace weir::place
