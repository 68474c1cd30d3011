#include "dataplane/nodes/ingress.hpp"

#include <array>
#include <new>

#include "dataplane/base/prefetch.hpp"
#include "dataplane/dpdk/checksum.hpp"
#include "dataplane/egress/int_agent.hpp"
#include "dataplane/forward/ipv4.hpp"
#include "dataplane/runtime/tap.hpp"
#include "dataplane/socket/udp_batch.hpp"
#include "dataplane/wire/weir/refusal.hpp"

namespace weir::pipeline {
namespace {

using FdbEntry = forward::MacTable::FdbEntry;

static_assert(size_t{2} * kRxBurst <= forward::LookupTable::kMaxBatch);

constexpr bool is_group(uint64_t mac) { return (mac & 1) != 0; }

// Pause frames, LACP, LLDP and the like end at the first bridge. Spanning tree's address passes, so
// that neighbouring bridges can find a loop through this one.
bool is_link_local(uint64_t mac) {
  const uint64_t last = mac >> 40;
  return (mac & 0xff'ffff'ffff) == 0xc2'8001 && last >= 1 && last <= 0xf;
}

// The kernel reassembles the fragments that pass through it. We fragment them again on egress.
bool is_reassembled(wire::Bytes frame, wire::Framing link) {
  wire::Ipv4Packet packet;
  return link.type == wire::kEtherTypeIpv4 &&
         wire::parse_ipv4_packet(frame.subspan(link.bytes), packet) == wire::Ipv4Status::kGood &&
         packet.header.may_fragment() && packet.header.protocol != wire::kProtocolTcp;
}

// Whether a frame of UDP would be parsed and checked exactly as an earlier one was, with `link`.
// Only the IP id may differ, if the IP checksum makes up for that, and the UDP checksum.
bool has_same_headers(wire::Bytes earlier, wire::Bytes frame, wire::Framing link) {
  if (frame.size() != earlier.size() || frame.size() < link.bytes + wire::kIpUdpBytes) return false;
  const auto difference = [&]<typename Word>(size_t at, Word /*width*/) -> uint64_t {
    return wire::load<Word>(&earlier[at]) ^ wire::load<Word>(&frame[at]);
  };
  const size_t ip = link.bytes;
  const auto id_and_checksum = [ip](wire::Bytes bytes) {
    return wire::fold(uint64_t{wire::load<uint16_t>(&bytes[ip + 4])} +
                      wire::load<uint16_t>(&bytes[ip + 10]));
  };
  return (difference(0, uint64_t{}) | difference(8, uint64_t{}) | difference(ip, uint32_t{}) |
          difference(ip - 4, uint32_t{}) | difference(ip + 6, uint32_t{}) |
          difference(ip + 12, uint64_t{}) | difference(ip + 18, uint64_t{})) == 0 &&
         id_and_checksum(earlier) == id_and_checksum(frame);
}

// Returns the frames at the front that have the first one's headers.
std::span<Frame> run_at(std::span<Frame> frames, wire::Framing link) {
  size_t count = 1;
  while (count < frames.size() && has_same_headers(frames[0].bytes, frames[count].bytes, link)) {
    ++count;
  }
  return frames.first(count);
}

// Whether the UDP checksum, which ends at `udp_end`, is absent or the device has verified it.
bool needs_no_checksum(const Frame& frame, uint32_t udp_end) {
  return wire::load<uint16_t>(&frame.bytes[udp_end - sizeof(uint16_t)]) == 0 ||
         (frame.packet && dpdk::has_verified_payload(*frame.packet));
}

// Whether the frame's sender may have left its TCP or UDP checksum for a NIC to finish.
bool may_lack_checksum(const Port& port, const Frame& frame) {
  return frame.packet &&
         (port.traits().behind_kernel || dpdk::has_unfinished_checksum(*frame.packet));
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

void Ingress::receive(uint16_t port, std::span<Frame> frames, bool is_backlogged) {
  uint64_t bytes = 0;
  for (const Frame& frame : frames) bytes += frame.bytes.size();
  PortCounters& counters = core_.counters.ports[port];
  counters.rx_packets.add(frames.size());
  counters.rx_bytes.add(bytes);
  if (core_.tap != nullptr) [[unlikely]] {
    for (const Frame& frame : frames) core_.tap->record(core_.id, port, true, frame.bytes, {});
  }

  core_.arrival_port = port;
  is_backlogged_ = is_backlogged;
  if (dataplane_.topology.port(port).mode == forward::Mode::kBridge) {
    receive_on_bridge(*dataplane_.ports[port], frames);
  } else {
    receive_off_bridge(*dataplane_.ports[port], frames);
  }
  if (roce_count_ != 0) aggregator_.receive_roce({roce_.data(), std::exchange(roce_count_, 0)});
  core_.arrival_port = kNoPort;
}

// A socket's train is for the core that polls it.
void Ingress::receive(const Datagram& train, size_t segment_bytes, bool is_backlogged) {
  PortCounters& counters = core_.counters.ports[train.path.port];
  const uint32_t mtu = dataplane_.ports[train.path.port]->mtu();
  Datagram datagram = train;
  datagram.marked |= is_backlogged;
  uint64_t count = 0;
  for_each_datagram(train.bytes, segment_bytes, [&](wire::Bytes bytes) {
    ++count;
    datagram.bytes = bytes;
    if (core_.tap != nullptr) record(datagram);
    if (wire::kIpUdpBytes + bytes.size() > mtu) return counters.count(Drop::kOversize);
    aggregator_.receive(datagram);
  });
  counters.rx_packets.add(count);
  counters.rx_bytes.add(count * wire::udp_headers_bytes(0) + train.bytes.size());
  if (is_backlogged) core_.counters.count(Event::kBacklogMarked, count);
}

[[gnu::cold]] void Ingress::record(const Datagram& datagram) {
  const wire::Path& path = datagram.path;
  const uint16_t first_port = dataplane_.ports[path.port]->traits().udp_port;
  const wire::Path reverse{
      .local_address = path.remote.address,
      .remote = {path.local_address, static_cast<uint16_t>(first_port + datagram.lane)}};
  std::array<std::byte, wire::udp_headers_bytes(0)> headers{};
  wire::write_udp_headers(headers.data(), reverse, path.remote.port,
                          static_cast<uint32_t>(datagram.bytes.size()));
  core_.tap->record(core_.id, path.port, true, headers, datagram.bytes);
}

inline bool Ingress::admit(const Port& port, wire::Bytes frame, wire::Framing link) {
  return (link.bytes != 0 && !is_group(wire::source_of(frame)) &&
          frame.size() <= link.bytes + port.mtu()) ||
         admit_unusual(port, frame, link);
}

[[gnu::cold]] bool Ingress::admit_unusual(const Port& port, wire::Bytes frame, wire::Framing link) {
  Drop reason = Drop::kOversize;
  if (link.bytes == 0) {
    reason = Drop::kTruncated;
  } else if (is_group(wire::source_of(frame))) {
    reason = Drop::kBadSourceMac;
  } else if (port.traits().behind_kernel) {
    if (is_reassembled(frame, link)) return true;
    reason = Drop::kSuperFrame;
  }
  core_.count(port.id(), reason);
  return false;
}

void Ingress::receive_off_bridge(const Port& port, std::span<Frame> frames) {
  const uint64_t own_mac = wire::to_integer(dataplane_.topology.own_mac(port.id()));
  const uint64_t broadcast = wire::to_integer(wire::kBroadcastMac);
  for (size_t next = 0; next < frames.size(); ++next) {
    Frame& frame = frames[next];
    const wire::Framing link = wire::parse_framing(frame.bytes);
    if (!admit(port, frame.bytes, link)) continue;
    const Arrival arrival{port, frame, link};
    const uint64_t destination = wire::destination_of(frame.bytes);
    if (link.vlan != 0) {
      drop(arrival, Drop::kWrongVlan);
    } else if (destination == own_mac ||
               (link.type == wire::kEtherTypeArp && destination == broadcast)) {
      const std::span run = run_at(frames.subspan(next), link);
      next += run.size() - 1;
      receive_run(arrival, run.subspan(1));
    } else {
      drop(arrival, Drop::kNotForUs);
    }
  }
}

// Makes two passes, so that the whole burst's addresses are looked up at once.
void Ingress::receive_on_bridge(const Port& port, std::span<Frame> frames) {
  using forward::MacTable;
  std::array<Frame*, kRxBurst> admitted;
  std::array<uint8_t, kRxBurst> followers;  // Only the frames for the switch itself have any.
  std::array<uint64_t, size_t{2} * kRxBurst> keys;
  std::array<uint64_t, size_t{2} * kRxBurst> fdb_entries;
  const uint16_t id = port.id();
  const forward::Attachment& attachment = dataplane_.topology.port(id);

  const uint64_t own_mac = wire::to_integer(dataplane_.topology.bridge_mac());

  size_t count = 0;
  for (size_t next = 0; next < frames.size(); ++next) {
    Frame& frame = frames[next];
    const wire::Bytes bytes = frame.bytes;
    const wire::Framing link = wire::parse_framing(bytes);
    if (!admit(port, bytes, link)) continue;
    const uint16_t vlan = attachment.vlan_of(link.vlan);
    if (vlan == 0) {
      core_.count(id, Drop::kWrongVlan);
      continue;
    }
    keys[2 * count] = MacTable::key(vlan, wire::source_of(bytes));
    keys[2 * count + 1] = MacTable::key(vlan, wire::destination_of(bytes));
    if (keys[2 * count + 1] == MacTable::key(vlan, own_mac) &&
        dataplane_.topology.has_address_in(vlan)) {
      followers[count] = static_cast<uint8_t>(run_at(frames.subspan(next), link).size() - 1);
      next += followers[count];
    }
    admitted[count++] = &frame;
  }
  macs_.find(std::span(keys).first(2 * count), fdb_entries.data());

  for (size_t index = 0; index < count; ++index) {
    const auto source = std::bit_cast<FdbEntry>(fdb_entries[2 * index]);
    if (source.is_known && (source.port == id || source.is_static)) [[likely]] {
      dataplane_.macs.mark_seen(source);
    } else if (index == 0 || keys[2 * index] != keys[2 * index - 2]) {
      learn(id, keys[2 * index], source.is_known);
    }

    Frame& frame = *admitted[index];
    const wire::Framing link = wire::parse_framing(frame.bytes);
    const uint16_t vlan = MacTable::vlan_of(keys[2 * index]);
    const auto destination = std::bit_cast<FdbEntry>(fdb_entries[2 * index + 1]);
    if (link.bytes == 0) {  // A memif peer changed the frame after the first pass.
      core_.count(id, Drop::kTruncated);
    } else if (keys[2 * index + 1] != MacTable::key(vlan, own_mac)) {
      if (may_lack_checksum(port, frame) || !destination.is_known || destination.port == id ||
          !forwarder_.pass_unchanged(destination.port, vlan, link, frame)) {
        bridge({port, frame, link, vlan}, destination);
      }
    } else if (dataplane_.topology.has_address_in(vlan)) {
      receive_run({port, frame, link, vlan}, {&frame + 1, followers[index]});
    } else {
      core_.count(id, Drop::kNotForUs);
    }
  }
}

void Ingress::learn(uint16_t port, uint64_t source_key, bool is_known) {
  if (!is_known && dataplane_.macs.is_full()) {
    core_.counters.count(Event::kMacTableFull);
    return;
  }
  const wire::Path path{.port = port,
                        .vlan = forward::MacTable::vlan_of(source_key),
                        .remote_mac = forward::MacTable::mac_of(source_key)};
  core_.post_to_control({.path = path, .type = MessageType::kLearn}, core_.pools.allocate(0));
}

void Ingress::bridge(const Arrival& arrival, FdbEntry destination) {
  const wire::Framing link = arrival.link;
  if (const uint64_t mac = wire::destination_of(arrival.frame.bytes); is_group(mac)) {
    if (is_link_local(mac) && !dataplane_.topology.is_transparent())
      return drop(arrival, Drop::kLinkLocal);
    if (link.type == wire::kEtherTypeArp && dataplane_.topology.has_address_in(arrival.vlan)) {
      punt(arrival, core_.pools.copy(arrival.frame.bytes));
    }
  }
  finish_checksum(arrival);
  const bool was_reassembled = arrival.frame.bytes.size() > link.bytes + arrival.port.mtu();
  Packet frame = arrival.frame.take(core_.pools);
  if (!frame) return drop(arrival, Drop::kNoBuffer);
  forwarder_.bridge(arrival.vlan, destination,
                    {std::move(frame), link.bytes, link.vlan, arrival.port.id(), was_reassembled});
}

// If the first frame went to this core's lane, its followers skip the parsing and the lookups.
void Ingress::receive_run(const Arrival& first, std::span<Frame> followers) {
  const uint32_t udp_end = first.link.bytes + wire::kIpUdpBytes;
  const wire::Bytes whole = first.frame.bytes;
  delivered_ = nullptr;
  receive_own(first);
  if (followers.empty()) return;
  Datagram datagram = delivered_ != nullptr ? *delivered_ : Datagram();
  const uint32_t start = datagram.is_roce ? first.link.bytes : udp_end;
  // The first frame must have had neither IP options nor INT.
  const bool is_for_lane =
      datagram.bytes.data() == whole.data() + start && first.frame.bytes.size() == whole.size();
  for (Frame& frame : followers) {
    const wire::Bytes bytes(frame.bytes.data() + start, datagram.bytes.size());
    if (!is_for_lane || !needs_no_checksum(frame, udp_end) ||
        (datagram.is_roce && roce::Table::lane_of(wire::queue_pair_of(bytes)) != core_.id)) {
      receive_own({first.port, frame, first.link, first.vlan});
      continue;
    }
    if (is_backlogged_) core_.counters.count(Event::kBacklogMarked);
    Datagram& next = datagram.is_roce ? roce_[roce_count_++] = datagram : datagram;
    next.bytes = bytes;
    next.holder = frame.packet.get();
    if (!datagram.is_roce) deliver(next);
  }
}

inline void Ingress::deliver(const Datagram& datagram) {
  prefetch(datagram.bytes.data(), datagram.bytes.size());
  aggregator_.receive(datagram);
}

inline void Ingress::receive_own(const Arrival& arrival) {
  if (arrival.link.type == wire::kEtherTypeIpv4) {
    receive_ipv4(arrival);
  } else if (arrival.link.type == wire::kEtherTypeArp) {
    punt(arrival, arrival.frame.take(core_.pools));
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
    if (receive_refusal(port, packet)) return;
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
  punt(arrival, arrival.frame.take(core_.pools));
}

[[gnu::cold]] bool Ingress::receive_refusal(uint16_t port, const wire::Ipv4Packet& packet) {
  const auto refused = wire::parse_refusal(packet);
  if (!refused) return false;
  aggregator_.receive({.path = {.port = port, .remote = refused->destination},
                       .lane = core_.id,
                       .bytes = wire::bytes_of(refused->refusal)});
  return true;
}

inline void Ingress::receive_udp(const Arrival& arrival, const wire::Ipv4Packet& packet) {
  const auto udp = wire::parse_udp(packet);
  if (!udp) return drop(arrival, Drop::kBadUdpHeader);
  if (udp->checksum != 0 && !has_good_checksum(arrival, packet)) {
    return drop(arrival, Drop::kBadUdpChecksum);
  }
  const auto lane = static_cast<uint16_t>(udp->destination_port - arrival.port.traits().udp_port);
  if (lane >= dataplane_.settings.cores) return receive_other_udp(arrival, packet, *udp);
  to_lane(arrival, packet, *udp, lane, packet.payload.subspan(sizeof(wire::UdpHeader)), false);
}

void Ingress::receive_other_udp(const Arrival& arrival, const wire::Ipv4Packet& packet,
                                const wire::UdpHeader& udp) {
  if (dataplane_.settings.telemetry.in_band &&
      int_bytes(dataplane_.settings.telemetry, arrival.frame.bytes) != 0) [[unlikely]] {
    return receive_without_int(arrival);
  }
  if (udp.destination_port != wire::kRocePort) {
    return punt(arrival, arrival.frame.take(core_.pools));
  }
  const wire::Bytes whole = arrival.frame.bytes.subspan(arrival.link.bytes, packet.header.length);
  if (!wire::has_transport_header(whole)) return drop(arrival, Drop::kBadRoceHeader);
  const uint16_t lane = roce::Table::lane_of(wire::queue_pair_of(whole));
  if (lane >= dataplane_.settings.cores) return drop(arrival, Drop::kUnknownQueuePair);
  to_lane(arrival, packet, udp, lane, whole, true);
}

// An INT source on the path may have picked a rank's RoCE packet. Strip the INT to restore its
// ICRC.
[[gnu::cold]] void Ingress::receive_without_int(const Arrival& arrival) {
  Frame& frame = arrival.frame;
  frame.packet = frame.take(core_.pools);
  if (!frame.packet) return drop(arrival, Drop::kNoBuffer);
  strip_int(dataplane_.settings.telemetry, *frame.packet);
  frame.bytes = bytes_of(*frame.packet);
  if (int_bytes(dataplane_.settings.telemetry, frame.bytes) != 0)
    return drop(arrival, Drop::kBadInt);
  receive_ipv4(arrival);
}

inline void Ingress::to_lane(const Arrival& arrival, const wire::Ipv4Packet& packet,
                             const wire::UdpHeader& udp, uint16_t lane, wire::Bytes bytes,
                             bool is_roce) {
  const std::byte* const frame = arrival.frame.bytes.data();
  // Build it in place, since copying it would stall on stores that are too recent.
  const Datagram& datagram = *new (&roce_[roce_count_]) Datagram{
      .path = {.port = arrival.port.id(),
               .vlan = arrival.link.vlan,
               .local_mac = wire::load<wire::Mac>(frame),
               .remote_mac = wire::load<wire::Mac>(frame + sizeof(wire::Mac)),
               .local_address = {packet.header.destination},
               .remote = {{packet.header.source}, udp.source_port}},
      .lane = lane,
      .marked = packet.header.is_marked() || is_backlogged_,
      .bytes = bytes,
      .is_roce = is_roce,
      .holder = arrival.frame.packet.get()};
  if (is_backlogged_) core_.counters.count(Event::kBacklogMarked);
  if (lane != core_.id) return steer(datagram, std::move(arrival.frame.packet));
  delivered_ = &datagram;
  if (is_roce) {
    ++roce_count_;
  } else {
    deliver(datagram);
  }
}

bool Ingress::has_good_checksum(const Arrival& arrival, const wire::Ipv4Packet& packet) {
  const Packet& holder = arrival.frame.packet;
  if (holder && dpdk::has_verified_payload(*holder)) return true;
  // An unfinished checksum means that a local kernel sent the datagram, so no wire could damage it.
  if (arrival.port.traits().behind_kernel && forward::has_unfinished_checksum(packet)) return true;
  return wire::has_intact_payload(packet);
}

void Ingress::finish_checksum(const Arrival& arrival) {
  if (may_lack_checksum(arrival.port, arrival.frame) &&
      forward::finish_checksum(bytes_of(*arrival.frame.packet), arrival.link)) {
    core_.counters.count(Event::kChecksumFinished);
  }
}

// `holder` owns the datagram's bytes, and is null if the port only lends them.
void Ingress::steer(const Datagram& datagram, Packet holder) {
  core_.counters.count(Event::kSteered);
  if (holder) {
    holder->data_off += static_cast<uint16_t>(datagram.bytes.data() - bytes_of(*holder).data());
    holder->pkt_len = holder->data_len = static_cast<uint16_t>(datagram.bytes.size());
  } else {
    holder = core_.pools.copy(datagram.bytes);
  }
  core_.steer(metadata_for(datagram), std::move(holder));
}

void Ingress::punt(const Arrival& arrival, Packet frame) {
  if (frame)
    strip_int(dataplane_.settings.telemetry,
              *frame);  // ICMP must quote the packet that its sender knows.
  core_.post_to_control({.path = {arrival.port.id(), arrival.vlan}, .type = MessageType::kPunt},
                        std::move(frame));
}

}  // namespace weir::pipeline
