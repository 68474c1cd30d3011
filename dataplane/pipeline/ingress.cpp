#include "dataplane/pipeline/ingress.hpp"

#include <array>

#include "dataplane/forward/ipv4.hpp"
#include "dataplane/pipeline/int_agent.hpp"
#include "dataplane/pipeline/tap.hpp"

namespace weir::pipeline {
namespace {

using Station = forward::MacTable::Station;

static_assert(size_t{2} * kRxBurst <= forward::LookupTable::kMaxBatch);

// Pause frames, LACP, LLDP and their kin end at the first bridge. Spanning tree's own address is
// let through, so that the bridges around can find a loop that runs through this one.
bool is_link_local(const wire::Mac& mac) {
  const uint8_t last = mac.octets[5];
  return (wire::to_integer(mac) & 0xff'ffff'ffff) == 0xc2'8001 && last >= 1 && last <= 0xf;
}

// The kernel joins the fragments that pass it. They are cut up again on the way out.
bool is_reassembled(wire::Bytes frame, const wire::Link& link) {
  wire::Ipv4Packet packet;
  return link.type == wire::kEtherTypeIpv4 &&
         wire::parse_ipv4_packet(frame.subspan(link.bytes), packet) == wire::Ipv4Status::kGood &&
         packet.header.may_fragment() && packet.header.protocol != wire::kProtocolTcp;
}

Drop drop_for(wire::Ipv4Status status) {
  switch (status) {
    case wire::Ipv4Status::kTruncated:
      return Drop::kTruncated;
    case wire::Ipv4Status::kBadChecksum:
      return Drop::kBadIpChecksum;
    default:
      return Drop::kBadIpHeader;
  }
}

}  // namespace

void Ingress::receive(uint16_t port, std::span<Frame> frames) {
  uint64_t bytes = 0;
  for (const Frame& frame : frames) {
    rte_prefetch0(frame.bytes.data());
    bytes += frame.bytes.size();
  }
  PortCounters& counters = core_.counters.ports[port];
  counters.rx_packets.add(frames.size());
  counters.rx_bytes.add(bytes);
  if (core_.tap != nullptr) [[unlikely]] {
    for (const Frame& frame : frames) core_.tap->record(core_.id, port, true, frame.bytes, {});
  }

  core_.arrival_port = port;
  if (dataplane_.topology.port(port).mode == forward::Mode::kBridge) {
    receive_on_bridge(*dataplane_.ports[port], frames);
  } else {
    receive_off_bridge(*dataplane_.ports[port], frames);
  }
  core_.arrival_port = kNoPort;
}

void Ingress::receive(const Datagram& datagram) {
  const wire::Path& path = datagram.path;
  const Port& port = *dataplane_.ports[path.port];
  constexpr uint32_t kHeadersBytes = wire::udp_headers_bytes(0);
  PortCounters& counters = core_.counters.ports[path.port];
  counters.rx_packets.add();
  counters.rx_bytes.add(kHeadersBytes + datagram.bytes.size());
  if (core_.tap != nullptr) [[unlikely]] {
    const wire::Path reverse{
        .local_address = path.remote.address,
        .remote = {path.local_address,
                   static_cast<uint16_t>(port.traits().udp_port + datagram.lane)}};
    std::array<std::byte, kHeadersBytes> headers{};
    wire::write_udp_headers(headers.data(), reverse, path.remote.port,
                            static_cast<uint32_t>(datagram.bytes.size()));
    core_.tap->record(core_.id, path.port, true, headers, datagram.bytes);
  }

  if (wire::kIpUdpBytes + datagram.bytes.size() > port.mtu()) {
    counters.count(Drop::kOversize);
  } else if (datagram.lane == core_.id) {
    lane_.receive(datagram);
  } else {
    steer(datagram, nullptr);
  }
}

std::optional<wire::Link> Ingress::admit(const Port& port, Frame& frame) {
  const auto link = wire::parse_link(frame.bytes);
  Drop reason{};
  if (!link) {
    reason = Drop::kTruncated;
  } else if (wire::is_group(link->source)) {
    reason = Drop::kBadSourceMac;
  } else if (frame.bytes.size() <= link->bytes + port.mtu() ||
             (port.traits().behind_kernel && is_reassembled(frame.bytes, *link))) {
    return link;
  } else {
    reason = port.traits().behind_kernel ? Drop::kSuperFrame : Drop::kOversize;
  }
  core_.count(port.id(), reason);
  return std::nullopt;
}

void Ingress::receive_off_bridge(const Port& port, std::span<Frame> frames) {
  const uint64_t own_mac = wire::to_integer(dataplane_.topology.own_mac(port.id()));
  for (Frame& frame : frames) {
    const auto link = admit(port, frame);
    if (!link) continue;
    const Arrival arrival{port, frame, *link};
    if (link->vlan != 0) {
      drop(arrival, Drop::kWrongVlan);
    } else if (wire::to_integer(link->destination) == own_mac ||
               (link->type == wire::kEtherTypeArp && link->destination == wire::kBroadcastMac)) {
      receive_own(arrival);
    } else {
      drop(arrival, Drop::kNotForUs);
    }
  }
}

// In two passes, so that the whole burst's addresses are looked up at once.
void Ingress::receive_on_bridge(const Port& port, std::span<Frame> frames) {
  struct Admitted {
    Frame* frame;
    wire::Link link;
    uint16_t vlan;
  };
  std::array<Admitted, kRxBurst> admitted;
  std::array<uint64_t, size_t{2} * kRxBurst> keys;
  std::array<uint64_t, size_t{2} * kRxBurst> stations;
  const forward::Attachment& attachment = dataplane_.topology.port(port.id());

  size_t count = 0;
  for (Frame& frame : frames) {
    const auto link = admit(port, frame);
    if (!link) continue;
    const uint16_t vlan = attachment.vlan_of(link->vlan);
    if (vlan == 0) {
      core_.count(port.id(), Drop::kWrongVlan);
      continue;
    }
    keys[2 * count] = forward::MacTable::key(vlan, link->source);
    keys[2 * count + 1] = forward::MacTable::key(vlan, link->destination);
    admitted[count++] = {&frame, *link, vlan};
  }
  dataplane_.macs.find(std::span(keys).first(2 * count), stations.data());

  const uint64_t own_mac = wire::to_integer(dataplane_.topology.bridge_mac());
  for (size_t index = 0; index < count; ++index) {
    const auto& [frame, link, vlan] = admitted[index];
    const Arrival arrival{port, *frame, link, vlan};
    if (index == 0 || keys[2 * index] != keys[2 * index - 2]) {
      learn(arrival, std::bit_cast<Station>(stations[2 * index]));
    }
    if (wire::to_integer(link.destination) != own_mac) {
      bridge(arrival, std::bit_cast<Station>(stations[2 * index + 1]));
    } else if (dataplane_.topology.has_address_in(vlan)) {
      receive_own(arrival);
    } else {
      drop(arrival, Drop::kNotForUs);
    }
  }
}

void Ingress::learn(const Arrival& arrival, Station source) {
  if (source.is_known && (source.port == arrival.port.id() || source.is_static)) {
    dataplane_.macs.note_seen(source);
  } else if (!source.is_known && dataplane_.macs.is_full()) {
    core_.counters.count(Event::kMacTableFull);
  } else {
    const wire::Path path{arrival.port.id(), arrival.vlan, {}, arrival.link.source};
    core_.post_to_control({.path = path, .errand = Errand::kLearn}, dataplane_.pools.allocate(0));
  }
}

void Ingress::bridge(const Arrival& arrival, Station destination) {
  const wire::Link& link = arrival.link;
  if (wire::is_group(link.destination)) {
    if (is_link_local(link.destination)) return drop(arrival, Drop::kLinkLocal);
    if (link.type == wire::kEtherTypeArp && dataplane_.topology.has_address_in(arrival.vlan)) {
      punt(arrival, dataplane_.pools.copy(arrival.frame.bytes));
    }
  }
  finish_checksum(arrival);
  const bool was_reassembled = arrival.frame.bytes.size() > link.bytes + arrival.port.mtu();
  Packet frame = arrival.frame.take(dataplane_.pools);
  if (!frame) return drop(arrival, Drop::kNoBuffer);
  forwarder_.bridge(arrival.vlan, destination,
                    {std::move(frame), link.bytes, link.vlan, arrival.port.id(), was_reassembled});
}

void Ingress::receive_own(const Arrival& arrival) {
  if (arrival.link.type == wire::kEtherTypeIpv4) {
    receive_ipv4(arrival);
  } else if (arrival.link.type == wire::kEtherTypeArp) {
    punt(arrival, arrival.frame.take(dataplane_.pools));
  } else {
    drop(arrival, Drop::kUnknownProtocol);
  }
}

void Ingress::receive_ipv4(const Arrival& arrival) {
  const uint16_t port = arrival.port.id();
  wire::Ipv4Packet packet;
  const auto status =
      wire::parse_ipv4_packet(arrival.frame.bytes.subspan(arrival.link.bytes), packet);
  if (status != wire::Ipv4Status::kGood) return drop(arrival, drop_for(status));

  const wire::Ipv4Header& header = packet.header;
  if (dataplane_.topology.is_own(port, {header.destination})) {
    if (header.is_fragment()) return drop(arrival, Drop::kFragment);
    if (header.protocol == wire::kProtocolUdp) return receive_udp(arrival, packet);
  } else {
    if (dataplane_.topology.port(port).mode == forward::Mode::kEndpoint) {
      return drop(arrival, Drop::kNotForUs);
    }
    if (!forward::is_unicast({header.source}) || !forward::is_unicast({header.destination})) {
      return drop(arrival, Drop::kMartian);
    }
    finish_checksum(arrival);
    if (forwarder_.route(port, arrival.frame, arrival.link, packet)) return;
  }
  punt(arrival, arrival.frame.take(dataplane_.pools));
}

void Ingress::receive_udp(const Arrival& arrival, const wire::Ipv4Packet& packet) {
  const auto udp = wire::parse_udp(packet);
  if (!udp) return drop(arrival, Drop::kBadUdpHeader);
  if (udp->checksum != 0 && !has_good_checksum(arrival, packet)) {
    return drop(arrival, Drop::kBadUdpChecksum);
  }
  const auto lane = static_cast<uint16_t>(udp->destination_port - arrival.port.traits().udp_port);
  if (lane >= dataplane_.settings.cores) return punt(arrival, arrival.frame.take(dataplane_.pools));

  const wire::Link& link = arrival.link;
  const Datagram datagram{.path = {.port = arrival.port.id(),
                                   .vlan = link.vlan,
                                   .local_mac = link.destination,
                                   .remote_mac = link.source,
                                   .local_address = {packet.header.destination},
                                   .remote = {{packet.header.source}, udp->source_port}},
                          .lane = lane,
                          .marked = packet.header.is_marked(),
                          .bytes = packet.payload.subspan(sizeof(wire::UdpHeader))};
  if (lane == core_.id) {
    lane_.receive(datagram);
  } else {
    steer(datagram, std::move(arrival.frame.packet));
  }
}

bool Ingress::has_good_checksum(const Arrival& arrival, const wire::Ipv4Packet& packet) {
  const Packet& holder = arrival.frame.packet;
  if (holder && (holder->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_GOOD) {
    return true;
  }
  // Such a datagram came straight from a kernel on this machine, and has crossed no wire.
  if (arrival.port.traits().behind_kernel && forward::has_unfinished_checksum(packet)) return true;
  return wire::has_intact_payload(packet);
}

void Ingress::finish_checksum(const Arrival& arrival) {
  if (arrival.port.traits().behind_kernel && arrival.frame.packet &&
      forward::finish_checksum(bytes_of(*arrival.frame.packet), arrival.link)) {
    core_.counters.count(Event::kChecksumFinished);
  }
}

// `holder` has the datagram's bytes, unless they are lent.
void Ingress::steer(const Datagram& datagram, Packet holder) {
  core_.counters.count(Event::kSteered);
  if (holder) {
    holder->data_off += static_cast<uint16_t>(datagram.bytes.data() - bytes_of(*holder).data());
    holder->pkt_len = holder->data_len = static_cast<uint16_t>(datagram.bytes.size());
  } else {
    holder = dataplane_.pools.copy(datagram.bytes);
  }
  core_.post_to_core(datagram.lane, note_for(datagram), std::move(holder));
}

void Ingress::punt(const Arrival& arrival, Packet frame) {
  if (frame) shed_int(dataplane_, *frame);  // ICMP must quote the packet that its sender knows.
  core_.post_to_control({.path = {arrival.port.id(), arrival.vlan}, .errand = Errand::kPunt},
                        std::move(frame));
}

}  // namespace weir::pipeline
