#include "dataplane/nodes/forwarder.hpp"

#include <algorithm>

#include "dataplane/egress/int_agent.hpp"
#include "dataplane/forward/ipv4.hpp"

namespace weir::pipeline {
namespace {

// Moves the start of the frame, to make its link header this long.
std::byte* resize_link(rte_mbuf& frame, uint32_t old_bytes, uint32_t new_bytes) {
  frame.data_off = static_cast<uint16_t>(frame.data_off + old_bytes - new_bytes);
  frame.pkt_len = frame.data_len = static_cast<uint16_t>(frame.data_len + new_bytes - old_bytes);
  return bytes_of(frame).data();
}

void retag(Transit& transit, uint16_t tag) {
  const std::byte* const old = bytes_of(*transit.frame).data();
  const auto header = wire::load<wire::EthernetHeader>(old);
  const auto type = wire::load<wire::BigEndian<uint16_t>>(old + transit.link_bytes - 2);
  wire::write_link(resize_link(*transit.frame, transit.link_bytes, wire::link_bytes(tag)),
                   header.destination, header.source, tag, type);
  transit.link_bytes = wire::link_bytes(tag);
  transit.tag = tag;
}

}  // namespace

void Forwarder::bridge(uint16_t vlan, forward::MacTable::FdbEntry fdb, Transit transit) {
  if (!fdb.is_known) {
    flood(vlan, transit);
  } else if (fdb.port == transit.from) {
    core_.count(transit.from, Drop::kSamePort);
  } else {
    send_on_port(fdb.port, dataplane_.topology.port(fdb.port).tag_for(vlan), std::move(transit));
  }
}

void Forwarder::send_on_vlan(uint16_t vlan, Transit transit) {
  const auto destination = wire::load<wire::Mac>(bytes_of(*transit.frame).data());
  bridge(vlan, dataplane_.macs.find(forward::MacTable::key(vlan, destination)), std::move(transit));
}

// Each port gets a copy, since each may tag and mark it differently.
void Forwarder::flood(uint16_t vlan, const Transit& transit) {
  core_.counters.count(Event::kFlooded);
  for (const uint16_t port : dataplane_.topology.members(vlan)) {
    if (port == transit.from || !dataplane_.ports[port]->is_up()) continue;
    Packet copy = core_.pools.copy(*transit.frame);
    if (!copy) {
      core_.count(port, Drop::kNoBuffer);
      continue;
    }
    send_on_port(
        port, dataplane_.topology.port(port).tag_for(vlan),
        {std::move(copy), transit.link_bytes, transit.tag, transit.from, transit.may_fragment});
  }
}

void Forwarder::send_on_port(uint16_t port, uint16_t tag, Transit transit) {
  if ((tag != transit.tag || transit.link_bytes != wire::link_bytes(tag)) &&
      (transit.from == Transit::kFromSwitch || !dataplane_.topology.is_transparent())) {
    retag(transit, tag);
  }
  if (transit.frame->pkt_len <= transit.link_bytes + dataplane_.ports[port]->mtu() ||
      fits_without_int(port, transit)) {
    core_.transmit(port, std::move(transit.frame));
  } else if (!transit.may_fragment || !fragment(port, transit)) {
    core_.count(port, Drop::kTooBig);
    core_.reporter.dropped(*transit.frame, Drop::kTooBig, core_.arrival_port, port);
  }
}

// INT must never make a packet too big. A sink removes it as the frame leaves; for any other port,
// strip it here.
bool Forwarder::fits_without_int(uint16_t port, const Transit& transit) {
  rte_mbuf& frame = *transit.frame;
  const uint32_t bytes = int_bytes(dataplane_.settings.telemetry, bytes_of(frame));
  if (bytes == 0) return false;
  const bool fits = frame.pkt_len - bytes <= transit.link_bytes + dataplane_.ports[port]->mtu();
  if (!fits || !core_.is_int_sink(port)) {
    core_.counters.count(Event::kIntNoRoom);
    strip_int(dataplane_.settings.telemetry, frame);
  }
  return fits;
}

bool Forwarder::fragment(uint16_t port, const Transit& transit) {
  const wire::Bytes frame = bytes_of(*transit.frame);
  const auto link = wire::parse_link(frame);
  wire::Ipv4Packet packet;
  if (!link || link->type != wire::kEtherTypeIpv4 ||
      wire::parse_ipv4_packet(frame.subspan(link->bytes), packet) != wire::Ipv4Status::kGood ||
      !packet.header.may_fragment()) {
    return false;
  }
  core_.counters.count(Event::kFragmented);
  for (forward::Fragments fragments(packet, dataplane_.ports[port]->mtu()); !fragments.empty();) {
    const wire::Ipv4Packet part = fragments.next();
    Packet piece = core_.pools.allocate(size_t{link->bytes} + part.header.length);
    if (!piece) {
      core_.count(port, Drop::kNoBuffer);
      break;
    }
    std::byte* const header = std::copy_n(frame.data(), link->bytes, bytes_of(*piece).data());
    wire::store(header, part.header);
    std::copy(part.payload.begin(), part.payload.end(), header + sizeof part.header);
    core_.transmit(port, std::move(piece));
  }
  return true;
}

bool Forwarder::route(uint16_t port, Frame& frame, wire::Framing link,
                      const wire::Ipv4Packet& packet) {
  if (packet.header.ttl <= 1) return false;
  const auto hop = next_hop(dataplane_, packet);
  if (!hop) return false;
  const auto neighbour = dataplane_.neighbours.find(hop->address);
  if (!neighbour) return false;
  const forward::Interface& interface = dataplane_.topology.interfaces()[hop->interface];
  if (!packet.header.may_fragment()) {
    const uint32_t mtu = mtu_towards(dataplane_, interface, *neighbour);
    const uint32_t length = packet.header.length;
    if (length > mtu && length > mtu + int_bytes(dataplane_.settings.telemetry, frame.bytes))
      return false;
  }

  Packet routed = frame.take(core_.pools);
  if (!routed) {
    core_.count(port, Drop::kNoBuffer);
    return true;
  }
  core_.counters.count(Event::kRouted);
  rewrite_for_next_hop(*routed, link.bytes, interface.mac, *neighbour);
  if (interface.vlan == 0) {
    send_on_port(interface.port, 0, {std::move(routed)});
  } else {
    send_on_vlan(interface.vlan, {std::move(routed)});
  }
  return true;
}

uint32_t mtu_towards(const Dataplane& dataplane, const forward::Interface& interface,
                     const wire::Mac& neighbour) {
  if (interface.vlan == 0) return dataplane.ports[interface.port]->mtu();
  const auto fdb = dataplane.macs.find(forward::MacTable::key(interface.vlan, neighbour));
  if (fdb.is_known) return dataplane.ports[fdb.port]->mtu();
  uint32_t largest = 0;
  for (const uint16_t port : dataplane.topology.members(interface.vlan)) {
    largest = std::max(largest, dataplane.ports[port]->mtu());
  }
  return largest;
}

void rewrite_for_next_hop(rte_mbuf& frame, uint32_t link_bytes, const wire::Mac& source,
                          const wire::Mac& destination) {
  forward::decrement_ttl(wire::write_link(resize_link(frame, link_bytes, wire::link_bytes(0)),
                                          destination, source, 0, wire::kEtherTypeIpv4));
}

std::optional<forward::NextHop> next_hop(const Dataplane& dataplane,
                                         const wire::Ipv4Packet& packet) {
  if (!dataplane.routes) return std::nullopt;
  if (const auto* pins = dataplane.pins.load(std::memory_order_acquire)) {
    if (const auto hop = pins->find(packet)) return hop;
  }
  const uint32_t seed = dataplane.topology.interfaces().front().address.address.value;
  return dataplane.routes->find({packet.header.destination}, forward::flow_hash(packet, seed));
}

}  // namespace weir::pipeline
