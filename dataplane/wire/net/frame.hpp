// Ethernet, VLAN, IPv4, UDP and ARP: the frames in which Weir's datagrams travel.
//
// Headers are read and written field by field, in the frame. A struct that is put together on the
// stack and then copied makes the load wait for every earlier store, which costs more than all
// the rest of a short frame's handling.
#pragma once

#include <array>
#include <cstdint>
#include <new>
#include <optional>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/net/checksum.hpp"

namespace weir::wire {

// A big-endian field, at any alignment.
template <typename T>
class [[gnu::packed]] BigEndian {
 public:
  BigEndian() = default;
  BigEndian(T value) : swapped_(swap(value)) {}
  operator T() const { return swap(swapped_); }

 private:
  static T swap(T value) {
    if constexpr (sizeof(T) == 2) {
      return __builtin_bswap16(value);
    } else {
      return __builtin_bswap32(value);
    }
  }

  T swapped_ = 0;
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

struct [[gnu::packed]] Ipv4Header {
  static constexpr uint16_t kDontFragment = 0x4000;
  static constexpr uint16_t kMoreFragments = 0x2000;
  static constexpr uint16_t kOffsetMask = 0x1fff;
  static constexpr uint8_t kFreshTtl = 64;

  uint8_t version_and_words = 0x45;
  uint8_t traffic_class = 0;
  BigEndian<uint16_t> length;
  BigEndian<uint16_t> id;
  BigEndian<uint16_t> fragment = kDontFragment;
  uint8_t ttl = kFreshTtl;
  uint8_t protocol = kProtocolUdp;
  uint16_t checksum = 0;
  BigEndian<uint32_t> source;
  BigEndian<uint32_t> destination;

  uint32_t header_bytes() const { return (version_and_words & 0xfU) * 4; }
  bool is_fragment() const { return (fragment & (kMoreFragments | kOffsetMask)) != 0; }
  bool may_fragment() const { return (fragment & kDontFragment) == 0; }
  bool is_marked() const { return (traffic_class & kEcnMask) == kEcnMarked; }
  // Returns the sum of the pseudo-header, which a TCP or UDP checksum covers.
  uint64_t pseudo_sum() const {
    const auto carried = static_cast<uint16_t>(length - header_bytes());
    return uint64_t{load<uint32_t>(&source)} + load<uint32_t>(&destination) +
           (uint32_t{protocol} << 8) + __builtin_bswap16(carried);
  }
};

struct [[gnu::packed]] UdpHeader {
  BigEndian<uint16_t> source_port;
  BigEndian<uint16_t> destination_port;
  BigEndian<uint16_t> length;
  uint16_t checksum = 0;  // 0 for none.
};

// The VLAN, EtherType and payload offset that a frame's link header gives.
struct Framing {
  uint16_t vlan = 0;   // 0 for no tag, or one that gives only a priority.
  uint16_t type = 0;   // The EtherType of the payload.
  uint32_t bytes = 0;  // The payload's offset, or 0 if the frame is truncated.
};

struct Link : Framing {
  Mac destination;
  Mac source;
};

constexpr uint32_t link_bytes(uint16_t vlan) {
  return sizeof(EthernetHeader) + (vlan == 0 ? 0 : sizeof(VlanTag));
}

inline Framing parse_framing(Bytes frame) {
  constexpr uint32_t kUntagged = sizeof(EthernetHeader);
  constexpr uint32_t kTagged = kUntagged + sizeof(VlanTag);
  const auto word_at = [&](size_t at) { return __builtin_bswap16(load<uint16_t>(&frame[at])); };
  if (frame.size() < kUntagged) return {};
  const uint16_t type = word_at(kUntagged - 2);
  if (type != kEtherTypeVlan) return {0, type, kUntagged};
  if (frame.size() < kTagged) return {};
  return {static_cast<uint16_t>(word_at(kUntagged) & VlanTag::kIdMask), word_at(kTagged - 2),
          kTagged};
}

// These return a MAC in to_integer()'s form. The frame must have a whole Ethernet header.
inline uint64_t destination_of(Bytes frame) { return load<uint64_t>(frame.data()) << 16 >> 16; }
inline uint64_t source_of(Bytes frame) { return load<uint64_t>(&frame[4]) >> 16; }

inline std::optional<Link> parse_link(Bytes frame) {
  const Framing framing = parse_framing(frame);
  if (framing.bytes == 0) return std::nullopt;
  return Link{framing, load<Mac>(frame.data()), load<Mac>(&frame[sizeof(Mac)])};
}

// Writes link_bytes(vlan) bytes, and returns where they end.
inline std::byte* write_link(std::byte* frame, const Mac& destination, const Mac& source,
                             uint16_t vlan, uint16_t type) {
  store(frame, destination);
  store(frame + sizeof(Mac), source);
  store(frame + 2 * sizeof(Mac), __builtin_bswap16(vlan == 0 ? type : kEtherTypeVlan));
  if (vlan != 0) new (frame + sizeof(EthernetHeader)) VlanTag{vlan, type};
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
  std::memcpy(&packet.header, bytes.data(), sizeof(Ipv4Header));
  const Ipv4Header& header = packet.header;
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

// Returns nothing unless the packet is one whole UDP datagram.
inline std::optional<UdpHeader> parse_udp(const Ipv4Packet& packet) {
  if (packet.header.protocol != kProtocolUdp || packet.header.is_fragment() ||
      packet.payload.size() < sizeof(UdpHeader)) {
    return std::nullopt;
  }
  const auto header = load<UdpHeader>(packet.payload.data());
  if (header.length != packet.payload.size()) return std::nullopt;
  return header;
}

// Verifies a TCP or UDP checksum. The caller must handle UDP's "no checksum" value of 0.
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
                                    std::optional<uint64_t> datagram_sum = std::nullopt,
                                    uint8_t traffic_class = kEcnCapable) {
  constexpr uint32_t kFixedWords =
      0x4500 + Ipv4Header::kDontFragment + (Ipv4Header::kFreshTtl << 8);
  const auto udp_bytes = static_cast<uint16_t>(sizeof(UdpHeader) + datagram_bytes);
  const auto ip_bytes = static_cast<uint16_t>(sizeof(Ipv4Header) + udp_bytes);
  const uint32_t source = path.local_address.value;
  const uint32_t destination = path.remote.address.value;
  // Swapping a sum's bytes is the same as swapping those of every word.
  const uint64_t shared = uint64_t{source} + destination + kProtocolUdp;
  const uint16_t ip_checksum =
      __builtin_bswap16(checksum_of(shared + kFixedWords + traffic_class + ip_bytes));
  uint16_t udp_checksum = 0;
  if (datagram_sum) {
    const uint16_t headers = fold(shared + 2U * udp_bytes + local_port + path.remote.port);
    udp_checksum = checksum_of(__builtin_bswap16(headers) + *datagram_sum);
    if (udp_checksum == 0) udp_checksum = 0xffff;
  }

  std::byte* const at =
      write_link(frame, path.remote_mac, path.local_mac, path.vlan, kEtherTypeIpv4);
  new (at) Ipv4Header{.traffic_class = traffic_class,
                      .length = ip_bytes,
                      .checksum = ip_checksum,
                      .source = source,
                      .destination = destination};
  new (at + sizeof(Ipv4Header)) UdpHeader{local_port, path.remote.port, udp_bytes, udp_checksum};
  return at + sizeof(Ipv4Header) + sizeof(UdpHeader);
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

// `bytes` follows the link header. Returns nothing unless the ARP is for IPv4 on Ethernet.
std::optional<Arp> parse_arp(Bytes bytes);
// A request is broadcast, and a reply goes to its target.
ArpFrame arp_frame(const Arp& arp, uint16_t vlan = 0);

inline Arp arp_reply(const Arp& request, const Mac& own_mac) {
  return {true, own_mac, request.target, request.sender_mac, request.sender};
}

}  // namespace weir::wire
