// A TCP or UDP packet where it lies in its frame, to be read and edited in place.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "dataplane/forward/ipv4.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::telemetry {

inline uint16_t load_be16(const std::byte* from) {
  return wire::load<wire::BigEndian<uint16_t>>(from);
}

// Offsets count from the frame's start.
struct Segment {
  static constexpr uint32_t kTcpBytes = 20;
  static constexpr uint32_t kTcpWordsOffset = 12;
  static constexpr uint32_t kTcpChecksumOffset = 16;

  std::byte* frame = nullptr;
  uint32_t ip = 0;
  uint32_t transport = 0;
  uint32_t payload = 0;
  uint32_t end = 0;  // The payload's end, or the buffer's if that comes first.
  bool is_udp = false;

  wire::Ipv4Header ip_header() const { return wire::load<wire::Ipv4Header>(frame + ip); }
  uint16_t ip_length() const { return load_be16(frame + ip + offsetof(wire::Ipv4Header, length)); }
  uint16_t source_port() const { return load_be16(frame + transport); }
  uint16_t destination_port() const { return load_be16(frame + transport + 2); }
  // Returns whether the whole packet is in this buffer, and its length fields agree.
  bool is_whole() const {
    return end == ip + ip_length() &&
           (!is_udp ||
            load_be16(frame + transport + offsetof(wire::UdpHeader, length)) == end - transport);
  }

  void replace_ip_word(size_t offset, uint16_t word) const {
    forward::replace_word(frame + ip, offset, word);
  }

  // Updates the TCP or UDP checksum after covered bytes have changed from one sum to another. A
  // wrong checksum stays wrong, and an absent one stays absent.
  void mend_checksum(uint64_t old_sum, uint64_t new_sum) const {
    wire::store(frame + checksum_at(),
                adjusted(wire::load<uint16_t>(frame + checksum_at()), old_sum, new_sum));
  }
  uint32_t checksum_at() const {
    return transport + (is_udp ? offsetof(wire::UdpHeader, checksum) : kTcpChecksumOffset);
  }
  uint16_t adjusted(uint16_t checksum, uint64_t old_sum, uint64_t new_sum) const {
    if (is_udp && checksum == 0) return 0;
    const uint16_t result =
        wire::checksum_of(new_sum + static_cast<uint16_t>(~checksum) + wire::checksum_of(old_sum));
    return is_udp && result == 0 ? 0xffff : result;
  }
};

// Returns nothing unless an unfragmented TCP or UDP packet with whole headers starts at `ip`.
inline std::optional<Segment> find_segment(std::span<std::byte> frame, uint32_t ip) {
  if (frame.size() < ip + sizeof(wire::Ipv4Header)) return std::nullopt;
  const auto header = wire::load<wire::Ipv4Header>(&frame[ip]);
  const bool is_udp = header.protocol == wire::kProtocolUdp;
  if ((!is_udp && header.protocol != wire::kProtocolTcp) || header.is_fragment() ||
      header.version_and_words < 0x45 || header.version_and_words > 0x4f) {
    return std::nullopt;
  }
  const uint32_t transport = ip + header.header_bytes();
  const uint32_t end = std::min<uint32_t>(ip + header.length, frame.size());
  uint32_t bytes = sizeof(wire::UdpHeader);
  if (!is_udp) {
    if (end < transport + Segment::kTcpBytes) return std::nullopt;
    bytes = std::to_integer<uint32_t>(frame[transport + Segment::kTcpWordsOffset] >> 4) * 4;
    if (bytes < Segment::kTcpBytes) return std::nullopt;
  }
  if (end < transport + bytes) return std::nullopt;
  return Segment{frame.data(), ip, transport, transport + bytes, end, is_udp};
}

// Finds the segment in an Ethernet frame.
inline std::optional<Segment> find_segment(std::span<std::byte> frame) {
  const wire::Framing link = wire::parse_framing(frame);
  if (link.type != wire::kEtherTypeIpv4) return std::nullopt;
  return find_segment(frame, link.bytes);
}

}  // namespace weir::telemetry
