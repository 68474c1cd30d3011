#include "ctrl/switch/net/path_finder.hpp"

namespace weir::control {
namespace {

using namespace std::chrono_literals;

constexpr Duration kResolveEvery = 200ms;
constexpr Duration kTrustFor = 30s;

// Rates how well an endpoint port suits a next hop. 0 means that it cannot reach it.
int score(const config::Port& port, wire::Ipv4 hop) {
  if (port.kind == config::PortKind::kSocket) return port.socket_address == hop ? 4 : 2;
  if (port.mode != config::PortMode::kEndpoint || !port.address) return 0;
  if (port.address->address == hop) return 4;
  if (port.address->contains(hop)) return 3;
  return port.gateway ? 1 : 0;
}

}  // namespace

std::optional<wire::Path> PathFinder::find(const wire::Endpoint& to, std::optional<wire::Ipv4> via,
                                           Time now) {
  const std::unique_lock lock(network_mutex_, std::try_to_lock);
  if (!lock) return std::nullopt;
  const forward::Topology& topology = dataplane_.topology;
  const wire::Ipv4 hop = via.value_or(to.address);
  const auto interface = topology.interface_to(hop);
  if (interface && topology.interfaces()[*interface].address.address != hop) {
    return through({*interface, hop}, to, now);
  }
  const auto endpoint = interface ? std::nullopt : endpoint_for(hop);
  if (endpoint && (via || !dataplane_.routes)) return from_endpoint(*endpoint, to, hop, now);
  if (const auto route =
          dataplane_.routes ? dataplane_.routes->find(to.address, 0) : std::nullopt) {
    return through(*route, to, now);
  }
  return endpoint ? from_endpoint(*endpoint, to, hop, now) : std::nullopt;
}

std::optional<uint16_t> PathFinder::endpoint_for(wire::Ipv4 hop) const {
  std::optional<uint16_t> best;
  for (size_t id = 0; id < ports_.size(); ++id) {
    if (score(ports_[id], hop) > (best ? score(ports_[*best], hop) : 0)) best = id;
  }
  return best;
}

std::optional<wire::Path> PathFinder::from_endpoint(uint16_t id, const wire::Endpoint& to,
                                                    wire::Ipv4 hop, Time now) {
  const config::Port& port = ports_[id];
  if (!port.address) return {{.port = id, .local_address = port.socket_address, .remote = to}};
  if (hop == port.address->address) hop = to.address;
  if (!port.address->contains(hop)) hop = port.gateway.value_or(hop);

  std::erase_if(peers_, [&](const auto& entry) {
    return now - entry.second.known_since >= (entry.second.mac ? kTrustFor : kResolveEvery);
  });
  const wire::Mac& own = dataplane_.topology.own_mac(id);
  const auto [peer, is_new] = peers_.try_emplace({id, hop}, Peer{.known_since = now});
  if (const auto& kernel = dataplane_.ports[id]->traits().arp_interface) {
    if (is_new) kernel->solicit(hop);
    if (!peer->second.mac) peer->second.mac = kernel->neighbour(hop);
  } else if (is_new) {
    const wire::Arp request{.sender_mac = own, .sender = port.address->address, .target = hop};
    dataplane_.post(dataplane_.home_core(id),
                    {.path = {.port = id}, .type = pipeline::MessageType::kSendOnPort},
                    dataplane_.pools.copy(wire::arp_frame(request)));
  }
  if (!peer->second.mac) return std::nullopt;
  return wire::Path{id, 0, own, *peer->second.mac, port.address->address, to};
}

void PathFinder::learn(uint16_t port, const wire::Arp& arp, Time now) {
  const auto peer = peers_.find({port, arp.sender});
  if (peer != peers_.end()) peer->second = {arp.sender_mac, now};
}

std::optional<wire::Path> PathFinder::through(const forward::NextHop& hop, const wire::Endpoint& to,
                                              Time now) {
  const auto mac = neighbours_.look_up(hop, now);
  if (!mac) return std::nullopt;
  const forward::Interface& interface = dataplane_.topology.interfaces()[hop.interface];
  wire::Path path{interface.port, 0, interface.mac, *mac, interface.address.address, to};
  if (interface.vlan == 0) return path;
  const auto fdb = dataplane_.macs.find(forward::MacTable::key(interface.vlan, *mac));
  if (!fdb.is_known) return std::nullopt;
  path.port = fdb.port;
  path.vlan = dataplane_.topology.port(fdb.port).tag_for(interface.vlan);
  return path;
}

}  // namespace weir::control
