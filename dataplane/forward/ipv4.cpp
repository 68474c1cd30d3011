#include "dataplane/forward/ipv4.hpp"

#include <algorithm>
#include <cstddef>

namespace weir::forward {
namespace {

using wire::Ipv4Header;

constexpr uint32_t kFragmentUnitBytes = 8;

struct Ipv6Header {
  wire::BigEndian<uint32_t> version_class_and_flow;
  wire::BigEndian<uint16_t> payload_bytes;
  uint8_t protocol = 0;
  uint8_t hop_limit = 0;
  std::array<uint32_t, 8> addresses{};
};

// Returns the checksum field if it holds only the pseudo-header's sum, and otherwise null.
const std::byte* unfinished_field(uint8_t protocol, wire::Bytes segment, uint64_t pseudo_sum) {
  constexpr size_t kTcpChecksumOffset = 16;
  if (protocol != wire::kProtocolTcp && protocol != wire::kProtocolUdp) return nullptr;
  const size_t offset =
      protocol == wire::kProtocolTcp ? kTcpChecksumOffset : offsetof(wire::UdpHeader, checksum);
  if (segment.size() < offset + 2) return nullptr;
  const std::byte* const field = &segment[offset];
  return wire::load<uint16_t>(field) == wire::fold(pseudo_sum) ? field : nullptr;
}

const std::byte* unfinished_field(const wire::Ipv4Packet& packet) {
  if (packet.header.is_fragment()) return nullptr;
  return unfinished_field(packet.header.protocol, packet.payload, packet.header.pseudo_sum());
}

}  // namespace

uint32_t flow_hash(const wire::Ipv4Packet& packet, uint64_t seed) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const Ipv4Header& header = packet.header;
  const bool has_ports =
      (header.protocol == wire::kProtocolTcp || header.protocol == wire::kProtocolUdp) &&
      !header.is_fragment() && packet.payload.size() >= 4;
  const uint64_t ports = has_ports ? wire::load<uint32_t>(packet.payload.data()) : 0;
  uint64_t hash = ((uint64_t{header.source} << 32 | header.destination) ^ seed) * kOdd;
  hash = (hash ^ hash >> 32 ^ ports << 8 ^ header.protocol) * kOdd;
  return static_cast<uint32_t>((hash ^ hash >> 32) * kOdd >> 32);
}

void decrement_ttl(std::byte* header) {
  constexpr size_t kOffset = offsetof(Ipv4Header, ttl);
  replace_word(header, kOffset, static_cast<uint16_t>(wire::load<uint16_t>(header + kOffset) - 1));
}

bool mark_congestion(std::span<std::byte> frame) {
  const auto link = wire::parse_link(frame);
  if (!link || link->type != wire::kEtherTypeIpv4 ||
      frame.size() < link->bytes + sizeof(Ipv4Header)) {
    return false;
  }
  std::byte* const header = &frame[link->bytes];
  const auto first_word = wire::load<uint16_t>(header);
  if ((first_word >> 8 & wire::kEcnMask) == 0) return false;
  replace_word(header, 0, first_word | wire::kEcnMarked << 8);
  return true;
}

bool has_unfinished_checksum(const wire::Ipv4Packet& packet) {
  return unfinished_field(packet) != nullptr;
}

bool finish_checksum(std::span<std::byte> frame, wire::Framing link) {
  const wire::Bytes packet = frame.subspan(link.bytes);
  wire::Bytes segment;
  const std::byte* field = nullptr;
  if (link.type == wire::kEtherTypeIpv4) {
    wire::Ipv4Packet ip;
    if (wire::parse_ipv4_packet(packet, ip) != wire::Ipv4Status::kGood) return false;
    segment = ip.payload;
    field = unfinished_field(ip);
  } else if (link.type == wire::kEtherTypeIpv6 && packet.size() >= sizeof(Ipv6Header)) {
    const auto ip = wire::load<Ipv6Header>(packet.data());
    if (ip.payload_bytes > packet.size() - sizeof ip) return false;
    segment = packet.subspan(sizeof ip, ip.payload_bytes);
    field = unfinished_field(ip.protocol, segment,
                             wire::sum_words(ip.addresses) + (uint32_t{ip.protocol} << 8) +
                                 wire::load<uint16_t>(&ip.payload_bytes));
  }
  if (field == nullptr) return false;
  // One finished checksum in 65536 equals the pseudo-header's sum by chance. Leave that one alone.
  const uint16_t sum = wire::sum_bytes(segment);
  if (wire::is_intact(uint64_t{sum} + wire::load<uint16_t>(field))) return false;
  const uint16_t checksum = wire::checksum_of(sum);
  wire::store<uint16_t>(frame.data() + (field - frame.data()), checksum == 0 ? 0xffff : checksum);
  return true;
}

wire::Ipv4Packet Fragments::next() {
  const size_t room = (mtu_ - sizeof(Ipv4Header)) / kFragmentUnitBytes * kFragmentUnitBytes;
  const size_t bytes = std::min(room, rest_.payload.size());
  wire::Ipv4Packet fragment{rest_.header, rest_.payload.first(bytes)};
  rest_.payload = rest_.payload.subspan(bytes);
  rest_.header.fragment = static_cast<uint16_t>(rest_.header.fragment + bytes / kFragmentUnitBytes);

  Ipv4Header& header = fragment.header;
  header.version_and_words = Ipv4Header{}.version_and_words;
  header.length = static_cast<uint16_t>(sizeof header + bytes);
  if (!empty()) header.fragment = header.fragment | Ipv4Header::kMoreFragments;
  header.checksum = 0;
  header.checksum = wire::checksum_of(wire::sum_words(header));
  return fragment;
}

}  // namespace weir::forward
