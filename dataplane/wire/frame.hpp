// Ethernet, VLAN, IPv4, UDP and ARP: the frames in which Weir's datagrams travel.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "dataplane/wire/address.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/checksum.hpp"

namespace weir::wire {

// A big-endian field, at any alignment.
template <typename T>
class BigEndian {
 public:
  BigEndian() = default;
  BigEndian(T value) { store(bytes_.data(), swap(value)); }
  operator T() const { return swap(load<T>(bytes_.data())); }

 private:
  static T swap(T value) {
    if constexpr (sizeof(T) == 2) {
      return __builtin_bswap16(value);
    } else {
      return __builtin_bswap32(value);
    }
  }

  std::array<uint8_t, sizeof(T)> bytes_{};
};

inline constexpr uint16_t kEtherTypeIpv4 = 0x0800;
inline constexpr uint16_t kEtherTypeArp = 0x0806;
inline constexpr uint16_t kEtherTypeVlan = 0x8100;
inline constexpr uint16_t kEtherTypeIpv6 = 0x86dd;

inline constexpr uint8_t kProtocolIcmp = 1;
inline constexpr uint8_t kProtocolTcp = 6;
inline constexpr uint8_t kProtocolUdp = 17;

// The low bits of IPv4's second byte (RFC 3168).
inline constexpr uint8_t kEcnMask = 3;
inline constexpr uint8_t kEcnCapable = 2;
inline constexpr uint8_t kEcnMarked = 3;

inline constexpr Mac kBroadcastMac{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
constexpr bool is_group(const Mac& mac) { return (mac.octets[0] & 1) != 0; }

// The address as one number, which compares and hashes faster than six bytes.
inline uint64_t to_integer(const Mac& mac) {
  return load<uint32_t>(mac.octets.data()) | uint64_t{load<uint16_t>(&mac.octets[4])} << 32;
}

struct EthernetHeader {
  Mac destination;
  Mac source;
  BigEndian<uint16_t> type;
};

// Follows an Ethernet header of type kEtherTypeVlan.
struct VlanTag {
  static constexpr uint16_t kIdMask = 0x0fff;
  BigEndian<uint16_t> control;
  BigEndian<uint16_t> type;
};

struct Ipv4Header {
  static constexpr uint16_t kDontFragment = 0x4000;
  static constexpr uint16_t kMoreFragments = 0x2000;
  static constexpr uint16_t kOffsetMask = 0x1fff;

  uint8_t version_and_words = 0x45;
  uint8_t traffic_class = 0;
  BigEndian<uint16_t> length;
  BigEndian<uint16_t> id;
  BigEndian<uint16_t> fragment = kDontFragment;
  uint8_t ttl = 64;
  uint8_t protocol = kProtocolUdp;
  uint16_t checksum = 0;
  BigEndian<uint32_t> source;
  BigEndian<uint32_t> destination;

  uint32_t header_bytes() const { return (version_and_words & 0xfU) * 4; }
  bool is_fragment() const { return (fragment & (kMoreFragments | kOffsetMask)) != 0; }
  bool may_fragment() const { return (fragment & kDontFragment) == 0; }
  bool is_marked() const { return (traffic_class & kEcnMask) == kEcnMarked; }
  // What a TCP or UDP checksum covers of this header.
  uint64_t pseudo_sum() const {
    const auto carried = static_cast<uint16_t>(length - header_bytes());
    return uint64_t{load<uint32_t>(&source)} + load<uint32_t>(&destination) +
           (uint32_t{protocol} << 8) + __builtin_bswap16(carried);
  }
};

struct UdpHeader {
  BigEndian<uint16_t> source_port;
  BigEndian<uint16_t> destination_port;
  BigEndian<uint16_t> length;
  uint16_t checksum = 0;  // 0 for none.
};

// A frame's Ethernet header and tag, if it has one.
struct Link {
  Mac destination;
  Mac source;
  uint16_t vlan = 0;   // 0 for no tag, or one that gives only a priority.
  uint16_t type = 0;   // Of what follows.
  uint16_t bytes = 0;  // Where that starts.
};

constexpr uint32_t link_bytes(uint16_t vlan) {
  return sizeof(EthernetHeader) + (vlan == 0 ? 0 : sizeof(VlanTag));
}

inline std::optional<Link> parse_link(Bytes frame) {
  if (frame.size() < sizeof(EthernetHeader)) return std::nullopt;
  const auto header = load<EthernetHeader>(frame.data());
  Link link{header.destination, header.source, 0, header.type, sizeof header};
  if (link.type == kEtherTypeVlan) {
    if (frame.size() < sizeof header + sizeof(VlanTag)) return std::nullopt;
    const auto tag = load<VlanTag>(&frame[sizeof header]);
    link.vlan = tag.control & VlanTag::kIdMask;
    link.type = tag.type;
    link.bytes += sizeof tag;
  }
  return link;
}

// Writes link_bytes(vlan) bytes, and returns where they end.
inline std::byte* write_link(std::byte* frame, const Mac& destination, const Mac& source,
                             uint16_t vlan, uint16_t type) {
  store(frame, EthernetHeader{destination, source, vlan == 0 ? type : kEtherTypeVlan});
  if (vlan != 0) store(frame + sizeof(EthernetHeader), VlanTag{vlan, type});
  return frame + link_bytes(vlan);
}

enum class Ipv4Status : uint8_t { kGood, kMalformed, kTruncated, kBadChecksum };

struct Ipv4Packet {
  Ipv4Header header;
  Bytes payload;  // Without the options before it or the frame's padding after it.
};

// `bytes` is all that follows the link header.
inline Ipv4Status parse_ipv4_packet(Bytes bytes, Ipv4Packet& packet) {
  if (bytes.size() < sizeof(Ipv4Header)) return Ipv4Status::kTruncated;
  const Ipv4Header& header = packet.header = load<Ipv4Header>(bytes.data());
  const uint32_t start = header.header_bytes();
  const uint32_t end = header.length;
  if (header.version_and_words >> 4 != 4 || start < sizeof header || end < start) {
    return Ipv4Status::kMalformed;
  }
  if (end > bytes.size()) return Ipv4Status::kTruncated;
  const uint64_t sum = start == sizeof header ? sum_words(header) : sum_bytes(bytes.first(start));
  if (!is_intact(sum)) return Ipv4Status::kBadChecksum;
  packet.payload = bytes.subspan(start, end - start);
  return Ipv4Status::kGood;
}

// None unless the packet is one whole UDP datagram.
inline std::optional<UdpHeader> parse_udp(const Ipv4Packet& packet) {
  if (packet.header.protocol != kProtocolUdp || packet.header.is_fragment() ||
      packet.payload.size() < sizeof(UdpHeader)) {
    return std::nullopt;
  }
  const auto header = load<UdpHeader>(packet.payload.data());
  if (header.length != packet.payload.size()) return std::nullopt;
  return header;
}

// Of a TCP or UDP packet. A UDP checksum of 0 is for the caller to allow.
inline bool has_intact_payload(const Ipv4Packet& packet) {
  return is_intact(packet.header.pseudo_sum() + sum_bytes(packet.payload));
}

constexpr uint32_t udp_headers_bytes(uint16_t vlan) {
  return link_bytes(vlan) + sizeof(Ipv4Header) + sizeof(UdpHeader);
}

// Writes the udp_headers_bytes(path.vlan) bytes before a datagram from `local_port` to the path's
// remote end, ECN-capable and not to be fragmented, and returns where they end. `datagram_sum` is
// the sum of the datagram's bytes; without it the UDP checksum is 0.
inline std::byte* write_udp_headers(std::byte* frame, const Path& path, uint16_t local_port,
                                    uint32_t datagram_bytes,
                                    std::optional<uint64_t> datagram_sum = std::nullopt) {
  const auto udp_bytes = static_cast<uint16_t>(sizeof(UdpHeader) + datagram_bytes);
  Ipv4Header ip{.traffic_class = kEcnCapable,
                .length = static_cast<uint16_t>(sizeof(Ipv4Header) + udp_bytes),
                .source = path.local_address.value,
                .destination = path.remote.address.value};
  ip.checksum = checksum_of(sum_words(ip));
  UdpHeader udp{local_port, path.remote.port, udp_bytes};
  if (datagram_sum) {
    const uint16_t checksum = checksum_of(ip.pseudo_sum() + sum_words(udp) + *datagram_sum);
    udp.checksum = checksum == 0 ? 0xffff : checksum;
  }
  std::byte* const at =
      write_link(frame, path.remote_mac, path.local_mac, path.vlan, kEtherTypeIpv4);
  store(at, ip);
  store(at + sizeof ip, udp);
  return at + sizeof ip + sizeof udp;
}

struct Arp {
  bool is_reply = false;
  Mac sender_mac;
  Ipv4 sender;
  Mac target_mac;  // Zeros in a request.
  Ipv4 target;
};

// Padded to Ethernet's minimum.
using ArpFrame = std::array<std::byte, 60>;

// `bytes` is all that follows the link header. None unless it is about IPv4 on Ethernet.
std::optional<Arp> parse_arp(Bytes bytes);
// A request is broadcast, and a reply goes to its target.
ArpFrame arp_frame(const Arp& arp, uint16_t vlan = 0);

inline Arp arp_reply(const Arp& request, const Mac& own_mac) {
  return {true, own_mac, request.target, request.sender_mac, request.sender};
}

}  // namespace weir::wire
