#include "tests/fuzz/mend.hpp"

#include "dataplane/wire/roce/icrc.hpp"

namespace weir::fuzz {
namespace {

constexpr size_t kTcpBytes = 20;

std::optional<wire::Ipv4Packet> packet_in(wire::Bytes frame) {
  const wire::Framing link = wire::parse_framing(frame);
  wire::Ipv4Packet packet;
  if (link.type != wire::kEtherTypeIpv4 ||
      wire::parse_ipv4_packet(frame.subspan(link.bytes), packet) != wire::Ipv4Status::kGood) {
    return std::nullopt;
  }
  return packet;
}

// Empty unless it is RoCE.
wire::Bytes roce_in(wire::Bytes frame) {
  const auto packet = packet_in(frame);
  const auto udp = packet ? wire::parse_udp(*packet) : std::nullopt;
  if (!udp || udp->destination_port != wire::kRocePort) return {};
  const wire::Bytes whole = frame.subspan(wire::parse_framing(frame).bytes, packet->header.length);
  return wire::has_transport_header(whole) ? whole : wire::Bytes();
}

// Its offset in the payload, or 0 if there is none.
size_t checksum_at(const wire::Ipv4Packet& packet) {
  const bool is_tcp = packet.header.protocol == wire::kProtocolTcp;
  if (is_tcp && packet.payload.size() >= kTcpBytes) return 16;
  return wire::parse_udp(packet) ? offsetof(wire::UdpHeader, checksum) : 0;
}

void mend_ip_header(std::span<std::byte> packet, uint8_t kept) {
  if (packet.size() < sizeof(wire::Ipv4Header)) return;
  auto header = wire::load<wire::Ipv4Header>(packet.data());
  const size_t start = header.header_bytes();
  if (start < sizeof header || start > packet.size()) return;
  if ((kept & kKeepLengths) == 0) {
    header.length = packet.size();
    if (header.protocol == wire::kProtocolUdp && packet.size() >= start + sizeof(wire::UdpHeader)) {
      wire::store<wire::BigEndian<uint16_t>>(&packet[start + offsetof(wire::UdpHeader, length)],
                                             packet.size() - start);
    }
  }
  if ((kept & kKeepIpChecksum) == 0) {
    header.checksum = 0;
    header.checksum = wire::checksum_of(
        wire::sum_words(header) + wire::sum_bytes(packet.first(start).subspan(sizeof header)));
  }
  wire::store(packet.data(), header);
}

}  // namespace

void mend(Buffer& frame, uint8_t kept) {
  const wire::Framing link = wire::parse_framing(frame);
  if (link.type != wire::kEtherTypeIpv4) return;
  mend_ip_header(std::span(frame).subspan(link.bytes), kept);
  if (const wire::Bytes roce = roce_in(frame); !roce.empty() && (kept & kKeepIcrc) == 0) {
    wire::store(&frame[link.bytes + roce.size() - wire::kIcrcBytes], wire::icrc_of(roce));
  }

  const auto packet = packet_in(frame);
  if (!packet || (kept & kKeepChecksum) != 0) return;
  const bool is_icmp =
      packet->header.protocol == wire::kProtocolIcmp && packet->payload.size() >= 4;
  const size_t offset = is_icmp ? 2 : checksum_at(*packet);
  if (offset == 0) return;
  std::byte* const field = &frame[link.bytes + packet->header.header_bytes() + offset];
  wire::store(field, uint16_t{0});
  const uint16_t checksum = wire::checksum_of((is_icmp ? 0 : packet->header.pseudo_sum()) +
                                              wire::sum_bytes(packet->payload));
  wire::store<uint16_t>(field, checksum == 0 ? 0xffff : checksum);
}

bool has_sound_ip_header(wire::Bytes frame) { return packet_in(frame).has_value(); }

bool has_sound_checksum(wire::Bytes frame) {
  const auto packet = packet_in(frame);
  if (!packet || checksum_at(*packet) == 0) return false;
  const auto udp = wire::parse_udp(*packet);
  return (udp && udp->checksum == 0) || wire::has_intact_payload(*packet);
}

bool has_sound_icrc(wire::Bytes frame) {
  const wire::Bytes roce = roce_in(frame);
  return !roce.empty() && wire::has_intact_icrc(roce);
}

Buffer udp_frame(const wire::Path& path, uint16_t source_port, wire::Bytes head, wire::Bytes body,
                 uint8_t traffic_class) {
  const size_t bytes = head.size() + body.size();
  Buffer frame(wire::udp_headers_bytes(path.vlan) + bytes);
  std::byte* const datagram =
      wire::write_udp_headers(frame.data(), path, source_port, bytes, {}, traffic_class);
  std::ranges::copy(body, std::ranges::copy(head, datagram).out);
  mend(frame);
  return frame;
}

Buffer roce_frame(wire::Path path, const wire::RoceHeaders& headers, wire::Bytes payload) {
  constexpr uint16_t kNicsPort = 0xc000;
  path.remote.port = wire::kRocePort;
  Buffer frame(wire::link_bytes(path.vlan) + wire::roce_packet_bytes(headers.op, payload.size()));
  std::ranges::copy(payload, wire::write_roce_headers(frame.data(), path, kNicsPort,
                                                      wire::kEcnCapable, headers, payload.size()));
  mend(frame);
  return frame;
}

Buffer with_ip_byte(Buffer frame, size_t offset, uint8_t value) {
  frame[wire::parse_framing(frame).bytes + offset] = std::byte{value};
  mend(frame);
  return frame;
}

}  // namespace weir::fuzz
