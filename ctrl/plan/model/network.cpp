#include "ctrl/plan/model/network.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

// A link with no rate is this many times the fastest link. If no link has a rate, all are 100G.
constexpr double kUnratedLinkUnits = 100;
constexpr double kUnratedFabricBps = 100e9;

}  // namespace

Load combined(Load uses) {
  std::ranges::stable_sort(uses, {}, &Use::resource);
  Load load;
  for (const Use& use : uses) {
    if (load.empty() || load.back().resource != use.resource) load.push_back({use.resource, 0});
    load.back().times += use.times;
  }
  return load;
}

double cost_of(const Load& load, const Prices& prices) {
  double cost = 0;
  for (const Use& use : load) cost += use.times * prices[use.resource];
  return cost;
}

Network::Network(const Fabric& fabric, bool one_way, const std::vector<LinkId>& failed_links,
                 bool has_ranks)
    : fabric_(fabric),
      one_way_(one_way),
      link_resources_(fabric.links.size() * (one_way ? 2 : 1)),
      ports_(fabric.nodes.size()),
      arcs_(fabric.nodes.size()),
      sites_(fabric.nodes.size(), kNone) {
  std::vector<bool> may_sum(fabric.nodes.size());
  for (const Fabric::Job& job : fabric.jobs) {
    for (const NodeId root : job.roots) may_sum[root] = true;
    for (const NodeId worker : job.workers) may_sum[worker] = may_sum[worker] || has_ranks;
  }
  for (NodeId id = 0; id < fabric.nodes.size(); ++id) {
    if (!forwards(id) && fabric.nodes[id].memory_bytes == 0 && !may_sum[id]) continue;
    sites_[id] = nodes_.size();
    nodes_.push_back(id);
  }
  std::vector<bool> failed(fabric.links.size());
  for (const LinkId link : failed_links) {
    if (link >= failed.size()) throw Error(fmt::format("the fabric has no link number {}", link));
    failed[link] = true;
  }
  for (LinkId link = 0; link < fabric.links.size(); ++link) {
    if (failed[link]) continue;
    for (const NodeId from : fabric.links[link].ends) {
      const NodeId to = fabric.links[link].other_end(from);
      ports_[from].push_back({to, link});
      if (sites_[to] != kNone) arcs_[from].push_back({sites_[to], link, of_link(link, from)});
    }
  }
  for (const NodeId id : nodes_) search_work_ += 100 + 3.0 * static_cast<double>(arcs_[id].size());
  set_capacities();
}

void Network::set_capacities() {
  for (const Fabric::Link& link : fabric_.links) {
    unit_bps_ = std::max(unit_bps_, static_cast<double>(link.rate_bps));
  }
  const double unrated = unit_bps_ == 0 ? 1 : kUnratedLinkUnits;
  if (unit_bps_ == 0) unit_bps_ = kUnratedFabricBps;
  const auto in_units = [&](uint64_t bps, double otherwise) {
    return bps == 0 ? otherwise : static_cast<double>(bps) / unit_bps_;
  };
  capacity_.resize(link_resources_ + 2 * fabric_.nodes.size());
  for (NodeId id = 0; id < fabric_.nodes.size(); ++id) {
    double all_ports = 0;
    for (const Port& port : ports_[id]) {
      const double rate = in_units(fabric_.links[port.link].rate_bps, unrated);
      capacity_[of_link(port.link, id)] = rate;
      all_ports += rate;
    }
    capacity_[inside(id)] = std::max(all_ports, 1.0);
    capacity_[of_node(id)] =
        in_units(fabric_.nodes[id].aggregate_rate_bps, std::numeric_limits<double>::infinity());
  }
}

std::string Network::describe(Resource resource) const {
  if (!is_link(resource)) {
    const NodeId id = (resource - link_resources_) % fabric_.nodes.size();
    return fmt::format("{} '{}'", resource == of_node(id) ? "the aggregate_rate of" : "host",
                       name(id));
  }
  const auto& ends = fabric_.links[one_way_ ? resource / 2 : resource].ends;
  return fmt::format("the link between '{}' and '{}'", name(ends[0]), name(ends[1]));
}

void Network::reserve(const Load& load, double rate) {
  for (const Use& use : load) {
    capacity_[use.resource] = std::max(0.0, capacity_[use.resource] - use.times * rate);
  }
}

}  // namespace weir::plan
