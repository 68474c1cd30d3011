#include "ctrl/plan/ring.hpp"

#include <numeric>

#include "ctrl/plan/model/fair_share.hpp"
#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {
namespace {

constexpr size_t kRings = 4;  // Rounded up to a multiple of a worker's ports.

// Orders the workers by nearest neighbour. Returns nothing if two in a row have no path.
std::vector<NodeId> tour(const Hops& hops, std::vector<NodeId> workers) {
  for (auto next = workers.begin() + 1; next < workers.end(); ++next) {
    const auto from_last = [&](NodeId worker) { return hops.between(next[-1], worker); };
    std::iter_swap(next, std::ranges::min_element(next, workers.end(), {}, from_last));
    if (from_last(*next) >= Hops::kFar) return {};
  }
  if (hops.between(workers.back(), workers[0]) >= Hops::kFar) return {};
  return workers;
}

}  // namespace

std::vector<Ring> rings(const Fabric& fabric, const std::vector<LinkId>& failed_links) {
  const Network network(fabric, /*one_way=*/true, failed_links);
  const Hops hops(network);
  std::vector<Ring> found(fabric.jobs.size());
  std::vector<double> used(network.capacity().size());
  std::vector<Load> loads;
  std::vector<size_t> owners;
  for (size_t index = 0; index < found.size(); ++index) {
    const Job job(network, {}, index);
    const std::vector<NodeId> order = tour(hops, job.workers);
    if (order.size() < 2) continue;
    const size_t ports = network.ports(order[0]).size();
    const size_t count = (kRings + ports - 1) / ports * ports;
    const auto hosts = static_cast<double>(order.size());
    const double sent = 2 * (hosts - 1) / hosts / static_cast<double>(count);
    Load uses;
    for (size_t step = 0; step < count * order.size(); ++step) {
      const Flow flow =
          hops.route(order[step % order.size()], order[(step + 1) % order.size()], sent, used);
      for (size_t hop = 0; hop < flow.links.size(); ++hop) {
        uses.push_back({network.of_link(flow.links[hop], flow.path[hop]), sent});
      }
    }
    const auto& parts = job.spec->part_bytes;
    found[index].traffic_bytes = std::accumulate(parts.begin(), parts.end(), 0.0) * sent / 2 *
                                 static_cast<double>(uses.size());
    found[index].count = static_cast<uint32_t>(count);
    loads.push_back(combined(std::move(uses)));
    owners.push_back(index);
  }
  const std::vector<double> rates = fair_rates(loads, network.capacity());
  for (size_t place = 0; place < rates.size(); ++place) {
    found[owners[place]].rate_bps = rates[place] * network.unit_bps();
  }
  return found;
}

}  // namespace weir::plan
