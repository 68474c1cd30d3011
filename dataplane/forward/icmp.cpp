#include "dataplane/forward/icmp.hpp"

#include <algorithm>
#include <cstddef>

#include "dataplane/forward/ipv4.hpp"

namespace weir::forward {
namespace {

constexpr uint8_t kEchoReply = 0;
constexpr uint8_t kEchoRequest = 8;

struct IcmpHeader {
  uint8_t type = 0;
  uint8_t code = 0;
  uint16_t checksum = 0;
  wire::BigEndian<uint32_t> detail;
};

// The reply reuses the IP id of the packet that caused it, which is unique enough.
std::vector<std::byte> answer(const wire::Ipv4Header& cause, uint32_t from, IcmpHeader icmp,
                              wire::Bytes body) {
  std::vector<std::byte> packet(sizeof(wire::Ipv4Header) + sizeof icmp + body.size());
  wire::Ipv4Header ip{.length = static_cast<uint16_t>(packet.size()),
                      .id = cause.id,
                      .fragment = 0,
                      .protocol = wire::kProtocolIcmp,
                      .source = from,
                      .destination = cause.source};
  ip.checksum = wire::checksum_of(wire::sum_words(ip));
  icmp.checksum = wire::checksum_of(wire::sum_words(icmp) + wire::sum_bytes(body));
  wire::store(packet.data(), ip);
  wire::store(&packet[sizeof ip], icmp);
  std::copy(body.begin(), body.end(), packet.data() + sizeof ip + sizeof icmp);
  return packet;
}

bool is_icmp_other_than_echo(const wire::Ipv4Packet& packet) {
  if (packet.header.protocol != wire::kProtocolIcmp) return false;
  if (packet.payload.empty()) return true;
  const auto type = std::to_integer<uint8_t>(packet.payload.front());
  return type != kEchoRequest && type != kEchoReply;
}

}  // namespace

std::vector<std::byte> echo_reply(const wire::Ipv4Packet& request) {
  if (request.header.protocol != wire::kProtocolIcmp || request.header.is_fragment() ||
      request.payload.size() < sizeof(IcmpHeader) || !is_unicast({request.header.source})) {
    return {};
  }
  const auto icmp = wire::load<IcmpHeader>(request.payload.data());
  if (icmp.type != kEchoRequest || !wire::is_intact(wire::sum_bytes(request.payload))) return {};
  return answer(request.header, request.header.destination,
                {.type = kEchoReply, .detail = icmp.detail}, request.payload.subspan(sizeof icmp));
}

std::vector<std::byte> icmp_error(IcmpError error, const wire::Ipv4Packet& cause, wire::Ipv4 from) {
  constexpr size_t kQuotedPayloadBytes = 8;
  const wire::Ipv4Header& header = cause.header;
  if (!is_unicast({header.source}) || (header.fragment & wire::Ipv4Header::kOffsetMask) != 0 ||
      is_icmp_other_than_echo(cause)) {
    return {};
  }
  const wire::Bytes quoted(
      cause.payload.data() - header.header_bytes(),
      header.header_bytes() + std::min(cause.payload.size(), kQuotedPayloadBytes));
  return answer(header, from.value, {.type = error.type, .code = error.code, .detail = error.mtu},
                quoted);
}

}  // namespace weir::forward
