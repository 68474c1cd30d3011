#include "ctrl/place/cluster.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/random.hpp"
#include "dataplane/base/text.hpp"

namespace weir::place {
namespace {

// With at most this many agents, each is a neighbour of every other.
constexpr size_t kMaxClique = 7;

}  // namespace

Cluster::Cluster(Fabric fabric)
    : fabric_(std::move(fabric)), network_(fabric_, false, {}), hops_(network_) {
  find_agents();
  find_racks();
  set_capacities();
  choose_owners();
  choose_neighbours();
  take_fingerprint();
}

void Cluster::find_agents() {
  for (NodeId id = 0; id < fabric_.nodes.size(); ++id) {
    const Fabric::Node& node = fabric_.nodes[id];
    if (node.role != Fabric::Role::kHost || (node.cpus == 0 && node.gpus == 0)) continue;
    hosts_.push_back(id);
    if (hops_.between(hosts_.front(), id) >= plan::Hops::kFar) {
      throw Error(fmt::format("no path joins host '{}' to '{}'", node.name, name(0)));
    }
    most_cpus_ = std::max(most_cpus_, node.cpus * kWholeDevice);
    most_gpus_ = std::max(most_gpus_, node.gpus * kWholeDevice);
  }
  if (hosts_.empty()) throw Error("no host of the fabric has 'gpus' or 'cpus' to place jobs on");
  if (agents() > kMaxAgents) {
    throw Error(
        fmt::format("{} hosts have 'gpus' or 'cpus'; the limit is {}", agents(), kMaxAgents));
  }
}

NodeId Cluster::switch_at(const plan::Network::Port& port) const {
  if (fabric_.nodes[port.peer].role != Fabric::Role::kDpu) return port.peer;
  for (const plan::Network::Port& next : network_.ports(port.peer)) {
    if (network_.forwards(next.peer)) return next.peer;
  }
  return port.peer;
}

void Cluster::find_racks() {
  std::map<NodeId, AgentId> by_switch;
  in_rack_.resize(agents());
  for (AgentId agent = 0; agent < agents(); ++agent) {
    const auto& ports = network_.ports(host(agent));
    const auto rack =
        by_switch.try_emplace(ports.empty() ? kNone : switch_at(ports[0]), agent).first;
    racks_.push_back(rack->second);
    in_rack_[rack->second].push_back(agent);
  }
  uplinks_.resize(agents());
  if (by_switch.size() == 1) return;
  for (const auto& [top, first] : by_switch) {
    for (const plan::Network::Port& port : network_.ports(top)) {
      const bool is_dpu = fabric_.nodes[port.peer].role == Fabric::Role::kDpu;
      if (network_.forwards(port.peer) && !is_dpu) uplinks_[first].push_back(port.link);
    }
  }
}

void Cluster::set_capacities() {
  for (plan::LinkId link = 0; link < fabric_.links.size(); ++link) {
    const double unrated_bps = std::min(network_.capacity()[link] * network_.unit_bps(), 4e18);
    const uint64_t rate_bps = fabric_.links[link].rate_bps;
    capacity_.push_back(rate_bps != 0 ? rate_bps : static_cast<uint64_t>(unrated_bps));
  }
  if (!capacity_.empty()) slowest_link_bps_ = std::ranges::min(capacity_);
  for (const Fabric::Node& node : fabric_.nodes) {
    const uint64_t device = node.role == Fabric::Role::kHost ? kWholeDevice : 0;
    capacity_.insert(capacity_.end(), {node.cpus * device, node.gpus * device, node.memory_bytes,
                                       node.aggregate_rate_bps});
  }
}

// Gives each resource to the nearest agent, and on a tie to the one that owns least. A rack's
// uplinks thus have different owners, and one dead agent does not block the rack.
void Cluster::choose_owners() {
  owners_.assign(resources(), kNone);
  owned_.resize(agents());
  std::vector<AgentId> agent_on(fabric_.nodes.size(), kNone);
  for (AgentId agent = 0; agent < agents(); ++agent) agent_on[host(agent)] = agent;
  const auto give = [&](Resource resource, AgentId agent) {
    owners_[resource] = agent;
    owned_[agent].push_back(resource);
  };
  std::vector<std::pair<Resource, std::array<NodeId, 2>>> shared;
  for (Resource resource = 0; resource < resources(); ++resource) {
    if (capacity_[resource] == 0) continue;
    const std::array ends = is_link(resource) ? fabric_.links[resource].ends
                                              : std::array{node_of(resource), node_of(resource)};
    if (const AgentId own = std::min(agent_on[ends[0]], agent_on[ends[1]]); own != kNone) {
      give(resource, own);
    } else {
      shared.emplace_back(resource, ends);
    }
  }
  for (const auto& [resource, ends] : shared) {
    std::tuple<uint32_t, size_t, AgentId> best{kNone, 0, 0};
    for (AgentId agent = 0; agent < agents(); ++agent) {
      const uint32_t distance =
          std::min(hops_.between(host(agent), ends[0]), hops_.between(host(agent), ends[1]));
      best = std::min(best, {distance, owned_[agent].size(), agent});
    }
    give(resource, std::get<2>(best));
  }
}

// The neighbours form a ring with chords of two lengths, which no three dead agents can split. The
// graph is symmetric, so one search gives its diameter.
void Cluster::choose_neighbours() {
  const size_t count = agents();
  const double root = std::cbrt(static_cast<double>(count));
  const auto strides = count <= kMaxClique
                           ? std::array<size_t, 3>{1, 2, 3}
                           : std::array<size_t, 3>{1, static_cast<size_t>(std::lround(root)),
                                                   static_cast<size_t>(std::lround(root * root))};
  for (AgentId agent = 0; agent < count; ++agent) {
    std::set<AgentId> near;
    for (const size_t stride : strides) {
      near.insert((agent + stride) % count);
      near.insert((agent + count - stride % count) % count);
    }
    near.erase(agent);
    neighbours_.emplace_back(near.begin(), near.end());
  }
  std::vector<uint32_t> steps(count, kNone);
  steps[0] = 0;
  std::vector<AgentId> queue{0};
  for (size_t head = 0; head < queue.size(); ++head) {
    for (const AgentId next : neighbours_[queue[head]]) {
      if (steps[next] != kNone) continue;
      diameter_ = steps[next] = steps[queue[head]] + 1;
      queue.push_back(next);
    }
  }
}

void Cluster::take_fingerprint() {
  const auto mix = [&](uint64_t value) { fingerprint_ = Random{fingerprint_, value}.next(); };
  for (const Fabric::Node& node : fabric_.nodes) {
    for (const char letter : config::lower(node.name)) mix(static_cast<uint8_t>(letter));
    mix(static_cast<uint64_t>(node.role));
  }
  for (const Fabric::Link& link : fabric_.links) mix(uint64_t{link.ends[0]} << 32 | link.ends[1]);
  for (const uint64_t amount : capacity_) mix(amount);
}

AgentId Cluster::agent_named(std::string_view host_name) const {
  const NodeId node = fabric_.node_id(host_name);
  const auto found = std::ranges::find(hosts_, node);
  if (found == hosts_.end()) {
    throw Error(
        fmt::format("'{}' has no agent: only hosts with 'gpus' or 'cpus' do", network_.name(node)));
  }
  return found - hosts_.begin();
}

wire::Endpoint Cluster::endpoint(AgentId agent) const {
  const Fabric::Node& node = fabric_.nodes[host(agent)];
  if (node.address) return {*node.address, fabric_.agents.port};
  for (const uint32_t link : node.links) {
    if (const auto ip = fabric_.address_on(host(agent), link)) return {*ip, fabric_.agents.port};
  }
  throw Error(fmt::format("the fabric file gives host '{}' no 'address' for its agent", node.name));
}

std::string Cluster::describe(Resource resource) const {
  if (is_link(resource)) return network_.describe(resource);
  constexpr std::array kNames = {"CPUs", "GPUs", "memory", "aggregate_rate"};
  return fmt::format("the {} of '{}'", kNames[kind_of(resource)], network_.name(node_of(resource)));
}

}  // namespace weir::place
