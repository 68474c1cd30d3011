#include "ctrl/place/auction/ways.hpp"

namespace weir::place {

Ways::Way Ways::from(NodeId node) {
  if (node == to_) return {};
  const plan::Network& network = cluster_.network();
  if (!network.forwards(node)) return search(node);
  known_.resize(network.sites());
  Way& way = known_[network.site(node)];
  if (way.link == kNone) way = search(node);
  return way;
}

Ways::Way Ways::search(NodeId node) {
  const plan::Network& network = cluster_.network();
  Way best{.narrowest_bps = 0, .strain = 1};
  const auto consider = [&](plan::LinkId link, const Way& rest) {
    const auto free_bps = static_cast<double>(free_[link]);
    const Way way{std::min(free_bps, rest.narrowest_bps), rest.strain + 1 / (free_bps + 1), link};
    if (best.link == kNone || way.narrowest_bps > best.narrowest_bps ||
        (way.narrowest_bps == best.narrowest_bps && way.strain < best.strain)) {
      best = way;
    }
  };
  const uint32_t hops = cluster_.hops().between(node, to_);
  if (hops == 1) {
    const bool has_fewer_ports = network.ports(node).size() < network.ports(to_).size();
    for (const plan::Network::Port& port : network.ports(has_fewer_ports ? node : to_)) {
      if (port.peer == (has_fewer_ports ? to_ : node)) consider(port.link, {});
    }
    return best;
  }
  for (const plan::Network::Arc& arc : network.arcs(node)) {
    const NodeId peer = network.node(arc.to);
    if (network.forwards(peer) && cluster_.hops().between(peer, to_) + 1 == hops) {
      consider(arc.link, from(peer));
    }
  }
  return best;
}

}  // namespace weir::place
