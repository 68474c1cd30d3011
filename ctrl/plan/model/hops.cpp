#include "ctrl/plan/model/hops.hpp"

#include <algorithm>
#include <unordered_map>

#include "ctrl/plan/solve/parallel.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

constexpr size_t kMostSwitches = 16'384;  // Their table takes 512 MiB.

}  // namespace

Hops::Hops(const Network& network)
    : network_(network), index_(network.fabric().nodes.size(), kNone) {
  for (NodeId node = 0; node < index_.size(); ++node) {
    if (network.forwards(node)) index_[node] = count_++;
  }
  if (count_ > kMostSwitches) {
    throw Error(fmt::format("the fabric has {} switches; the limit is {}", count_, kMostSwitches));
  }
  std::vector<std::vector<uint32_t>> neighbours(count_);
  for (NodeId node = 0; node < index_.size(); ++node) {
    if (index_[node] == kNone) continue;
    for (const Network::Port& port : network.ports(node)) {
      if (index_[port.peer] != kNone) neighbours[index_[node]].push_back(index_[port.peer]);
    }
  }
  table_.assign(count_ * count_, kFar);
  in_parallel(count_, [&](size_t source) {
    uint16_t* row = &table_[source * count_];
    row[source] = 0;
    std::vector<size_t> queue{source};
    for (size_t head = 0; head < queue.size(); ++head) {
      for (const uint32_t next : neighbours[queue[head]]) {
        if (row[next] <= row[queue[head]] + 1) continue;
        row[next] = row[queue[head]] + 1;
        queue.push_back(next);
      }
    }
  });
}

uint32_t Hops::with_host(NodeId from, NodeId to) const {
  if (from == to) return 0;
  if (index_[from] != kNone) std::swap(from, to);
  uint32_t least = kFar;
  for (const Network::Port& port : network_.ports(from)) {
    if (port.peer == to) return 1;
    if (index_[port.peer] != kNone) least = std::min(least, 1 + between(port.peer, to));
  }
  return least;
}

std::vector<Network::Port> Hops::towards(NodeId from, NodeId to) const {
  std::vector<Network::Port> found;
  const uint32_t left = between(from, to);
  if (left == 1) {  // A host's few ports are quicker to look through than a switch's.
    for (const Network::Port& port : network_.ports(to)) {
      if (port.peer == from) found.push_back({to, port.link});
    }
    return found;
  }
  for (const Network::Arc& arc : network_.arcs(from)) {
    const NodeId peer = network_.node(arc.to);
    if (index_[peer] != kNone && between(peer, to) + 1 == left) found.push_back({peer, arc.link});
  }
  return found;
}

Flow Hops::route(NodeId from, NodeId to, double rate, std::vector<double>& used) const {
  struct Label {
    double cost;
    LinkId link;
  };
  // Breadth first, so a node's label is final before the node is left.
  std::unordered_map<NodeId, Label> labels{{from, {0, kNone}}};
  std::vector<NodeId> queue{from};
  for (size_t head = 0; queue[head] != to; ++head) {
    const NodeId node = queue[head];
    const double so_far = labels.at(node).cost;
    for (const Network::Port& port : towards(node, to)) {
      const Resource resource = network_.of_link(port.link, node);
      const double capacity = network_.capacity()[resource];
      const Label label{
          so_far + crowding(used[resource] + rate, capacity) - crowding(used[resource], capacity),
          port.link};
      const auto [place, is_new] = labels.try_emplace(port.peer, label);
      if (is_new) queue.push_back(port.peer);
      if (label.cost < place->second.cost) place->second = label;
    }
  }
  Flow flow{.path = {to}};
  while (flow.path.back() != from) {
    const LinkId link = flow.links.emplace_back(labels.at(flow.path.back()).link);
    flow.path.push_back(network_.fabric().links[link].other_end(flow.path.back()));
    used[network_.of_link(link, flow.path.back())] += rate;
  }
  std::ranges::reverse(flow.path);
  std::ranges::reverse(flow.links);
  return flow;
}

}  // namespace weir::plan
