// Frames for tests, built and checked with no help from the switch's own checksum code.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/wire/net/frame.hpp"

namespace weir::test {

using Frame = std::vector<std::byte>;

inline wire::Mac mac(uint8_t last) { return {{2, 0, 0, 0, 0, last}}; }
inline wire::Ipv4 ip(std::string_view text) { return wire::parse_ipv4(text).value(); }
inline wire::Prefix prefix(std::string_view text) { return wire::parse_prefix(text).value(); }

// RFC 1071 word by word, in memory order. Undamaged bytes give 0.
inline uint16_t plain_checksum(wire::Bytes bytes, uint32_t sum = 0) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    sum += std::to_integer<uint32_t>(bytes[at]) << (at % 2 * 8);
  }
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

// `bytes` follow the link header, and count up.
inline Frame ethernet(const wire::Mac& to, const wire::Mac& from, size_t bytes = 46,
                      uint16_t vlan = 0, uint16_t type = wire::kEtherTypeIpv6) {
  Frame frame(wire::link_bytes(vlan) + bytes);
  std::byte* const body = wire::write_link(frame.data(), to, from, vlan, type);
  for (size_t at = 0; at < bytes; ++at) body[at] = static_cast<std::byte>(at);
  return frame;
}

// The header's length is that of the packet.
inline Frame ipv4(const wire::Mac& to, const wire::Mac& from, wire::Ipv4Header header,
                  uint16_t vlan = 0) {
  Frame frame = ethernet(to, from, header.length, vlan, wire::kEtherTypeIpv4);
  header.checksum = plain_checksum(wire::bytes_of(header));
  wire::store(&frame[wire::link_bytes(vlan)], header);
  return frame;
}

inline Frame arp(const wire::Arp& message, uint16_t vlan = 0) {
  const wire::ArpFrame frame = wire::arp_frame(message, vlan);
  return {frame.begin(), frame.end()};
}

inline wire::Link link_of(const Frame& frame) { return wire::parse_link(frame).value(); }
inline wire::Bytes body_of(const Frame& frame) {
  return wire::Bytes(frame).subspan(link_of(frame).bytes);
}
inline wire::Ipv4Header ip_of(const Frame& frame) {
  return wire::load<wire::Ipv4Header>(body_of(frame).data());
}
inline wire::Bytes payload_of(const Frame& frame) {
  return body_of(frame).first(ip_of(frame).length).subspan(sizeof(wire::Ipv4Header));
}

inline bool has_good_ip_checksum(const Frame& frame) {
  return plain_checksum(body_of(frame).first(sizeof(wire::Ipv4Header))) == 0;
}

inline uint16_t udp_checksum_of(const Frame& frame) {
  const wire::Ipv4Header header = ip_of(frame);
  const std::array<wire::BigEndian<uint32_t>, 3> pseudo = {
      header.source, header.destination,
      static_cast<uint32_t>(wire::kProtocolUdp << 16 | payload_of(frame).size())};
  return plain_checksum(payload_of(frame),
                        static_cast<uint16_t>(~plain_checksum(wire::bytes_of(pseudo))));
}

}  // namespace weir::test
