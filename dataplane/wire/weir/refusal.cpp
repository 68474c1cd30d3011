#include "dataplane/wire/weir/refusal.hpp"

#include <utility>

#include "dataplane/wire/net/checksum.hpp"

namespace weir::wire {

constexpr uint8_t kMostDisproved = 3;
constexpr Duration kDisproofMemory = std::chrono::seconds(5);

bool RefusalRecord::on_refusal(Time now) {
  is_unanswered_ = true;
  if (stands() || disproved_ == kMostDisproved) return false;
  since_ = now;
  return true;
}

void RefusalRecord::on_heard(Time now) {
  if (!std::exchange(is_unanswered_, false)) {
    // Only a peer that runs can show that its host has stopped refusing.
    if (now - disproved_at_ >= kDisproofMemory) disproved_ = 0;
    return;
  }
  since_ = kNever;
  disproved_at_ = now;
  if (disproved_ < kMostDisproved) ++disproved_;
}

std::optional<Refusal> refusal_of(Bytes quoted) {
  if (quoted.size() < sizeof(Refusal)) return std::nullopt;
  auto refusal = load<Refusal>(quoted.data());
  if (refusal.preamble.magic != kMagic) return std::nullopt;
  refusal.preamble = {.type = Refusal::kType};
  return refusal;
}

std::optional<RefusedPacket> parse_refusal(const Ipv4Packet& packet) {
  constexpr uint16_t kPortUnreachable = 0x0303;  // Its type and code.
  constexpr size_t kIcmpBytes = 8;
  const Bytes icmp = packet.payload;
  if (packet.header.protocol != kProtocolIcmp || packet.header.is_fragment() ||
      icmp.size() < kIcmpBytes + sizeof(Ipv4Header) ||
      load<uint16_t>(icmp.data()) != kPortUnreachable || !is_intact(sum_bytes(icmp))) {
    return std::nullopt;
  }
  const auto ip = load<Ipv4Header>(&icmp[kIcmpBytes]);
  const size_t udp_offset = kIcmpBytes + ip.header_bytes();
  if (ip.protocol != kProtocolUdp || icmp.size() < udp_offset + sizeof(UdpHeader)) {
    return std::nullopt;
  }
  const auto udp = load<UdpHeader>(&icmp[udp_offset]);
  const auto refusal = refusal_of(icmp.subspan(udp_offset + sizeof udp));
  if (!refusal) return std::nullopt;
  return RefusedPacket{udp.source_port, {{ip.destination}, udp.destination_port}, *refusal};
}

}  // namespace weir::wire
