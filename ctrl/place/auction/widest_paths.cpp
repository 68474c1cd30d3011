#include "ctrl/place/auction/widest_paths.hpp"

namespace weir::place {

WidestPaths::Path WidestPaths::from(NodeId node) {
  if (node == to_) return {};
  const plan::Network& network = cluster_.network();
  if (!network.forwards(node)) return search(node);
  known_.resize(network.sites());
  Path& path = known_[network.site(node)];
  if (path.link == kNone) path = search(node);
  return path;
}

WidestPaths::Path WidestPaths::search(NodeId node) {
  const plan::Network& network = cluster_.network();
  Path best{.narrowest_bps = 0, .utilisation = 1};
  const auto consider = [&](plan::LinkId link, const Path& rest) {
    const auto free_bps = static_cast<double>(free_[link]);
    const Path path{std::min(free_bps, rest.narrowest_bps), rest.utilisation + 1 / (free_bps + 1),
                    link};
    if (best.link == kNone || path.narrowest_bps > best.narrowest_bps ||
        (path.narrowest_bps == best.narrowest_bps && path.utilisation < best.utilisation)) {
      best = path;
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
