#include "tests/sim/network.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/wire/weir/control.hpp"
#include "dataplane/wire/weir/refusal.hpp"
#include "tests/sim/trace.hpp"

namespace weir::sim {

Node Network::add_node() {
  const auto node = static_cast<Node>(edges_.size());
  edges_.push_back({{node, &links_.emplace_back(LinkModel{}, Random(0))}});
  return node;
}

void Network::connect(Node a, Node b, const LinkModel& model) {
  edges_[a].push_back({b, &links_.emplace_back(model, random_.fork())});
  edges_[b].push_back({a, &links_.emplace_back(model, random_.fork())});
  towards_.clear();
}

const Network::Edge& Network::next_edge(Node from, Node to) {
  towards_.resize(edges_.size());
  std::vector<Edge>& towards = towards_[to];
  if (!towards.empty()) return towards[from];

  towards.resize(edges_.size());
  towards[to] = edges_[to].front();
  for (std::deque<Node> frontier{to}; !frontier.empty(); frontier.pop_front()) {
    const Node near = frontier.front();
    for (const Edge& edge : edges_[near]) {
      if (towards[edge.peer].link != nullptr) continue;
      towards[edge.peer] = *std::ranges::find(edges_[edge.peer], near, &Edge::peer);
      frontier.push_back(edge.peer);
    }
  }
  return towards[from];
}

Link& Network::first_link(Node from, Node to) { return *next_edge(from, to).link; }

void Network::bind(wire::Endpoint endpoint, Receiver receiver) {
  receivers_[number_of(endpoint)] = std::move(receiver);
}

void Network::close(wire::Endpoint endpoint, bool refuses) {
  bind(endpoint, [this, refuses](const Datagram& got) {
    const auto refusal = wire::refusal_of(got.bytes);
    if (!refuses || !refusal || wire::parse<wire::Refusal>(got.bytes)) return;
    send(make_datagram(got.to, got.from, wire::bytes_of(*refusal)));
  });
}

wire::Endpoint Network::bind_any(wire::Ipv4 address, Receiver receiver) {
  const wire::Endpoint endpoint{address, next_port_++};
  bind(endpoint, std::move(receiver));
  return endpoint;
}

void Network::send(Datagram datagram) {
  trace(scheduler_.now(), "sent", datagram);
  const Edge& edge = next_edge(node_of(datagram.from.address), node_of(datagram.to.address));
  cross(edge, std::move(datagram));
}

void Network::forward(Node at, Datagram&& datagram) {
  const Node destination = node_of(datagram.to.address);
  if (at == destination) {
    trace(scheduler_.now(), "got", datagram);
    const auto receiver = receivers_.find(number_of(datagram.to));
    if (receiver != receivers_.end()) receiver->second(std::move(datagram));
    return;
  }
  cross(next_edge(at, destination), std::move(datagram));
}

void Network::cross(const Edge& edge, Datagram&& datagram) {
  const auto deliver = [&](Time arrival, Datagram&& sent) {
    const auto index = static_cast<uint32_t>(in_flight_.put(std::move(sent)));
    scheduler_.at(arrival,
                  [this, peer = edge.peer, index] { forward(peer, in_flight_.take(index)); });
  };
  const auto [times, count] = edge.link->carry(datagram, scheduler_.now());
  if (count == 0) return;
  for (size_t copy = 0; copy + 1 < count; ++copy) deliver(times[copy], Datagram(datagram));
  deliver(times[count - 1], std::move(datagram));
}

}  // namespace weir::sim
