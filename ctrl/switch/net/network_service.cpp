#include "ctrl/switch/net/network_service.hpp"

#include <algorithm>
#include <stdexcept>

#include "ctrl/log/log.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/nodes/forwarder.hpp"

namespace weir::control {

using pipeline::Drop;

NetworkService::NetworkService(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
                               Time now)
    : dataplane_(dataplane),
      slow_path_(dataplane),
      neighbours_(dataplane, slow_path_),
      paths_(config, dataplane, neighbours_, mutex_) {
  dataplane.macs.advance(now);
  for (const auto& port : dataplane.ports) watches_.push_back({port->is_up()});
  uint16_t index = 0;
  for (const forward::Interface& interface : dataplane.topology.interfaces()) {
    dataplane.routes->set(forward::network_of(interface.address), {{.interface = index++}});
  }
  for (const config::Route& route : config.routes) set_route(route);
}

void NetworkService::set_route(const config::Route& route) {
  forward::RouteTable::NextHops hops;
  for (const wire::Ipv4 via : route.via) {
    hops.push_back({dataplane_.topology.interface_to(via).value(), via});
  }
  if (!dataplane_.routes->set(forward::network_of(route.to), std::move(hops))) {
    throw std::invalid_argument("the route table is full");
  }
}

void NetworkService::poll(Time now) {
  dataplane_.network_ring.drain([&](pipeline::Packet message) {
    const pipeline::Metadata metadata = pipeline::metadata_of(*message);
    const wire::Path& path = metadata.path;
    if (metadata.type != pipeline::MessageType::kLearn) {
      handle({std::move(message), path.port, path.vlan}, now);
    } else if (!dataplane_.macs.add(path.vlan, path.remote_mac, path.port, false)) {
      dataplane_.control_counters().count(pipeline::Event::kMacTableFull);
    }
  });
  reports_.poll(now);
}

// Parses the frame again, because a memif peer could change it after the core checked it.
void NetworkService::handle(Punt punt, Time now) {
  const wire::Bytes frame = pipeline::bytes_of(*punt.frame);
  const auto link = wire::parse_link(frame);
  if (!link) return slow_path_.drop(punt, Drop::kTruncated);
  punt.link = *link;
  if (link->type == wire::kEtherTypeArp) {
    handle_arp(punt, now);
  } else if (wire::parse_ipv4_packet(frame.subspan(link->bytes), punt.packet) !=
             wire::Ipv4Status::kGood) {
    slow_path_.drop(punt, Drop::kBadIpHeader);
  } else if (dataplane_.topology.is_own(punt.port, {punt.packet.header.destination})) {
    handle_own(punt, now);
  } else {
    handle_transit(std::move(punt), now);
  }
}

void NetworkService::handle_arp(const Punt& punt, Time now) {
  const auto arp = wire::parse_arp(pipeline::bytes_of(*punt.frame).subspan(punt.link.bytes));
  if (!arp || wire::is_group(arp->sender_mac)) return slow_path_.drop(punt, Drop::kBadArp);
  // A gratuitous ARP gets no reply, even on a port that answers for any address.
  const bool is_for_us = arp->target != arp->sender &&
                         dataplane_.topology.answers_for(punt.port, punt.vlan, arp->target);
  neighbours_.learn(punt, *arp, is_for_us, now);
  paths_.learn(punt.port, *arp, now);
  if (is_for_us && !arp->is_reply) slow_path_.answer_arp(punt, *arp);
  if (!is_for_us && punt.vlan == 0) slow_path_.drop(punt, Drop::kNotForUs);
}

void NetworkService::handle_own(const Punt& punt, Time now) {
  switch (punt.packet.header.protocol) {
    case wire::kProtocolIcmp:
      return slow_path_.answer_echo(punt, now);
    case wire::kProtocolUdp:
      return slow_path_.refuse(punt, Drop::kClosedUdpPort, forward::kPortUnreachable, now);
    default:
      return slow_path_.refuse(punt, Drop::kUnknownProtocol, forward::kProtocolUnreachable, now);
  }
}

void NetworkService::handle_transit(Punt punt, Time now) {
  if (punt.packet.header.ttl <= 1) {
    slow_path_.refuse(punt, Drop::kTtlExceeded, forward::kTtlExceeded, now);
  } else if (const auto hop = pipeline::next_hop(dataplane_, punt.packet)) {
    neighbours_.deliver(std::move(punt), *hop, now);
  } else {
    slow_path_.refuse(punt, Drop::kNoRoute, forward::kNetworkUnreachable, now);
  }
}

void NetworkService::advance(Time now) {
  dataplane_.macs.advance(now);
  neighbours_.advance(now);
  pins_.expire(now);
  for (const auto& port : dataplane_.ports) watch(*port);
}

void NetworkService::watch(const pipeline::Port& port) {
  PortWatch& watch = watches_[port.id()];
  const std::string& name = dataplane_.topology.port(port.id()).name;
  if (const bool is_up = port.is_up(); std::exchange(watch.was_up, is_up) != is_up) {
    // Log memif ports at debug level, because ranks connect and leave all the time.
    const auto log = port.traits().peer_is_local ? log_debug : log_info;
    log(fmt::format("port {} is {}", name, is_up ? "up" : "down"));
    if (!is_up) dataplane_.macs.flush_port(port.id());
  }
  const uint64_t down = port.members_down();
  const uint64_t changed = std::exchange(watch.members_down, down) ^ down;
  for (size_t index = 0; index < port.traits().members.size(); ++index) {
    if ((changed >> index & 1) == 0) continue;
    log_info(fmt::format("member {} of port {} is {}", port.traits().members[index], name,
                         (down >> index & 1) != 0 ? "down" : "up"));
  }

  const auto saw_super_frame = [&](const pipeline::ThreadCounters& thread) {
    return thread.ports[port.id()].drops[static_cast<size_t>(Drop::kSuperFrame)].get() != 0;
  };
  if (!watch.has_warned && std::ranges::any_of(dataplane_.counters, saw_super_frame)) {
    watch.has_warned = true;
    log_warning(fmt::format(
        "port {} drops frames beyond its MTU of {} (super_frame). Give its peer the same MTU, and "
        "turn off the offloads that join frames: `ethtool -K IF tso off gso off "
        "tx-udp-segmentation off` on the peer, and `ethtool -K IF gro off` here",
        name, port.mtu()));
  }
}

}  // namespace weir::control
