#include "dataplane/wire/net/frame.hpp"

namespace weir::wire {
namespace {

constexpr uint16_t kHardwareEthernet = 1;
constexpr uint16_t kRequest = 1;
constexpr uint16_t kReply = 2;

struct ArpPacket {
  BigEndian<uint16_t> hardware = kHardwareEthernet;
  BigEndian<uint16_t> protocol = kEtherTypeIpv4;
  uint8_t hardware_bytes = sizeof(Mac);
  uint8_t protocol_bytes = sizeof(Ipv4);
  BigEndian<uint16_t> operation;
  Mac sender_mac;
  BigEndian<uint32_t> sender;
  Mac target_mac;
  BigEndian<uint32_t> target;
};

static_assert(sizeof(EthernetHeader) == 14 && sizeof(Ipv4Header) == 20 && sizeof(UdpHeader) == 8 &&
              sizeof(ArpPacket) == 28);

}  // namespace

std::optional<Arp> parse_arp(Bytes bytes) {
  if (bytes.size() < sizeof(ArpPacket)) return std::nullopt;
  const auto packet = load<ArpPacket>(bytes.data());
  if (packet.hardware != kHardwareEthernet || packet.protocol != kEtherTypeIpv4 ||
      packet.hardware_bytes != sizeof(Mac) || packet.protocol_bytes != sizeof(Ipv4) ||
      (packet.operation != kRequest && packet.operation != kReply)) {
    return std::nullopt;
  }
  return Arp{packet.operation == kReply, packet.sender_mac, Ipv4{packet.sender}, packet.target_mac,
             Ipv4{packet.target}};
}

ArpFrame arp_frame(const Arp& arp, uint16_t vlan) {
  ArpFrame frame{};
  const Mac& destination = arp.is_reply ? arp.target_mac : kBroadcastMac;
  store(write_link(frame.data(), destination, arp.sender_mac, vlan, kEtherTypeArp),
        ArpPacket{.operation = arp.is_reply ? kReply : kRequest,
                  .sender_mac = arp.sender_mac,
                  .sender = arp.sender.value,
                  .target_mac = arp.target_mac,
                  .target = arp.target.value});
  return frame;
}

}  // namespace weir::wire
