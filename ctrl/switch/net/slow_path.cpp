#include "ctrl/switch/net/slow_path.hpp"

#include <algorithm>

#include "dataplane/nodes/forwarder.hpp"

namespace weir::control {

using pipeline::Drop;
using pipeline::Event;
using pipeline::MessageType;

bool SlowPath::TokenBucket::spend(Time now) {
  paid_until = std::max(paid_until, now - interval * burst);
  if (paid_until + interval > now) return false;
  paid_until += interval;
  return true;
}

void SlowPath::drop(const Punt& punt, Drop reason) {
  dataplane_.control_counters().ports[punt.port].count(reason);
  reporter_.dropped(*punt.frame, reason, punt.port, pipeline::kNoPort);
}

void SlowPath::refuse(const Punt& punt, Drop reason, forward::IcmpError error, Time now) {
  drop(punt, reason);
  if (punt.is_own || !errors_.spend(now)) return;
  const forward::Topology& topology = dataplane_.topology;
  wire::Ipv4 from{punt.packet.header.destination};
  const forward::Interface* const interface = topology.interface_at(punt.port, punt.vlan);
  if (interface != nullptr && !topology.is_own(punt.port, from)) from = interface->address.address;
  send_icmp(punt, forward::icmp_error(error, punt.packet, from));
}

void SlowPath::answer_echo(const Punt& punt, Time now) {
  const std::vector<std::byte> reply = forward::echo_reply(punt.packet);
  if (reply.empty()) {
    drop(punt, Drop::kUnknownProtocol);
  } else if (!echoes_.spend(now)) {
    drop(punt, Drop::kIcmpRateLimit);
  } else {
    send_icmp(punt, reply);
  }
}

void SlowPath::answer_arp(const Punt& punt, const wire::Arp& request) {
  dataplane_.control_counters().count(Event::kArpAnswered);
  send_back(punt, dataplane_.pools.copy(wire::arp_frame(
                      wire::arp_reply(request, dataplane_.topology.own_mac(punt.port)))));
}

void SlowPath::send_icmp(const Punt& punt, const std::vector<std::byte>& packet) {
  if (packet.empty()) return;
  pipeline::Packet frame = dataplane_.pools.allocate(wire::link_bytes(0) + packet.size());
  if (frame) {
    std::copy(packet.begin(), packet.end(),
              wire::write_link(pipeline::bytes_of(*frame).data(), punt.link.source,
                               dataplane_.topology.own_mac(punt.port), 0, wire::kEtherTypeIpv4));
  }
  dataplane_.control_counters().count(Event::kIcmpSent);
  send_back(punt, std::move(frame));
}

void SlowPath::send_back(const Punt& punt, pipeline::Packet frame) {
  dataplane_.post(dataplane_.home_core(punt.port),
                  {.path = {punt.port, punt.link.vlan}, .type = MessageType::kSendOnPort},
                  std::move(frame));
}

void SlowPath::send(const forward::Interface& interface, pipeline::Packet frame) {
  dataplane_.post(
      dataplane_.home_core(interface.port),
      {.path = {interface.port, interface.vlan},
       .type = interface.vlan == 0 ? MessageType::kSendOnPort : MessageType::kSendOnVlan},
      std::move(frame));
}

void SlowPath::route(Punt punt, const forward::Interface& interface, const wire::Mac& neighbour,
                     Time now) {
  const uint32_t mtu = pipeline::mtu_towards(dataplane_, interface, neighbour);
  if (punt.packet.header.length > mtu && !punt.packet.header.may_fragment()) {
    refuse(punt, Drop::kFragmentationNeeded,
           forward::fragmentation_needed(static_cast<uint16_t>(mtu)), now);
    return;
  }
  dataplane_.control_counters().count(Event::kRouted);
  pipeline::rewrite_for_next_hop(*punt.frame, punt.link.bytes, interface.mac, neighbour);
  send(interface, std::move(punt.frame));
}

}  // namespace weir::control
