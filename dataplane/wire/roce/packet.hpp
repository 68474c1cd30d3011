// RoCEv2 over IPv4: the packets that carry RDMA WRITEs, their acknowledgements, and CNPs.
#pragma once

#include <cstdint>

#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/roce/icrc.hpp"

namespace weir::wire {

inline constexpr uint16_t kRocePort = 4791;
inline constexpr uint32_t kMinPathMtu = 256;
inline constexpr uint32_t kMaxPathMtu = 4096;
inline constexpr uint32_t kMask24 = 0xffffff;  // Of a PSN, an MSN or a queue pair's number.

// An opcode's top three bits.
enum class Service : uint8_t { kReliable = 0x00, kUnreliable = 0x20, kNotification = 0x80 };

// Its low five.
enum class RoceOp : uint8_t {
  kCnp = 0x01,  // Of Service::kNotification.
  kWriteFirst = 0x06,
  kWriteMiddle = 0x07,
  kWriteLast = 0x08,
  kWriteLastImmediate = 0x09,
  kWriteOnly = 0x0a,
  kWriteOnlyImmediate = 0x0b,
  kAcknowledge = 0x11,
};

constexpr bool is_write(RoceOp op) {
  return op >= RoceOp::kWriteFirst && op <= RoceOp::kWriteOnlyImmediate;
}
constexpr bool starts_write(RoceOp op) {
  return op == RoceOp::kWriteFirst || op == RoceOp::kWriteOnly || op == RoceOp::kWriteOnlyImmediate;
}
constexpr bool ends_write(RoceOp op) { return is_write(op) && op >= RoceOp::kWriteLast; }
constexpr bool has_immediate(RoceOp op) {
  return op == RoceOp::kWriteLastImmediate || op == RoceOp::kWriteOnlyImmediate;
}

// An acknowledgement's syndrome. The first two have a credit or timer code in their low five bits.
inline constexpr uint8_t kAckSyndrome = 0x00;
inline constexpr uint8_t kNotReady = 0x20;
inline constexpr uint8_t kSyndromeCode = 0x1f;
inline constexpr uint8_t kSequenceError = 0x60;
inline constexpr uint8_t kInvalidRequest = 0x61;
inline constexpr uint8_t kAccessError = 0x62;

inline constexpr uint32_t kRethBytes = 16;
inline constexpr uint32_t kCnpPayloadBytes = 16;

constexpr uint32_t extension_bytes(RoceOp op) {
  return (starts_write(op) ? kRethBytes : 0) +
         (has_immediate(op) || op == RoceOp::kAcknowledge ? 4 : 0);
}

// The most that an IPv4 packet holds beside its payload.
inline constexpr uint32_t kRoceOverheadBytes =
    kIcrcHeadersBytes + extension_bytes(RoceOp::kWriteOnlyImmediate) + kIcrcBytes;

// The largest path MTU whose packets fit a link's, or 0.
constexpr uint32_t path_mtu_within(uint32_t link_mtu) {
  if (link_mtu < kMinPathMtu + kRoceOverheadBytes) return 0;
  const uint32_t most = std::bit_floor(link_mtu - kRoceOverheadBytes);
  return most < kMaxPathMtu ? most : kMaxPathMtu;
}

// How far `psn` is ahead of `of`, where both wrap at 24 bits.
constexpr int32_t psn_distance(uint32_t psn, uint32_t of) {
  return static_cast<int32_t>((psn - of) << 8) >> 8;
}

// The base transport header, and those after it that `op` has.
struct RoceHeaders {
  Service service{};
  RoceOp op{};
  bool wants_ack = false;
  uint8_t syndrome = 0;
  uint32_t queue_pair = 0;  // The receiver's.
  uint32_t psn = 0;
  uint32_t msn = 0;
  uint64_t address = 0;
  uint32_t key = 0;
  uint32_t message_bytes = 0;
  uint32_t immediate = 0;
};

struct RocePacket : RoceHeaders {
  Bytes payload;  // Without the pad.
  uint8_t pad = 0;
};

namespace roce_layout {

inline constexpr uint32_t kBth = sizeof(Ipv4Header) + sizeof(UdpHeader);
inline constexpr uint32_t kPartitionMask = 0x7fff;  // The top bit is for full members.
inline constexpr uint32_t kBecn = 0x40000000;

inline uint32_t word_at(const std::byte* at) { return load<BigEndian<uint32_t>>(at); }
inline std::byte* put_word(std::byte* at, uint32_t word) {
  store(at, __builtin_bswap32(word));
  return at + 4;
}

}  // namespace roce_layout

// These two take a whole IPv4 packet, with a sound UDP header.
inline bool has_transport_header(Bytes packet) {
  return packet.size() >= kIcrcHeadersBytes + kIcrcBytes && packet[0] == std::byte{0x45};
}
// The packet must have one.
inline uint32_t queue_pair_of(Bytes packet) {
  return roce_layout::word_at(&packet[roce_layout::kBth + 4]) & kMask24;
}

// False if it is cut short, or of another version or partition. It does not check the ICRC.
inline bool parse_roce(Bytes packet, RocePacket& parsed) {
  using namespace roce_layout;
  if (!has_transport_header(packet)) return false;
  const uint32_t first = word_at(&packet[kBth]);
  const uint32_t third = word_at(&packet[kBth + 8]);
  if ((first >> 16 & 0xf) != 0 || (first & kPartitionMask) != kPartitionMask) return false;
  parsed.service = static_cast<Service>(first >> 24 & 0xe0);
  parsed.op = static_cast<RoceOp>(first >> 24 & 0x1f);
  parsed.pad = first >> 20 & 3;
  parsed.queue_pair = queue_pair_of(packet);
  parsed.wants_ack = third >> 31 != 0;
  parsed.psn = third & kMask24;

  const uint32_t start = kIcrcHeadersBytes + extension_bytes(parsed.op);
  if (packet.size() < start + parsed.pad + kIcrcBytes) return false;
  parsed.payload = packet.subspan(start, packet.size() - start - parsed.pad - kIcrcBytes);
  const std::byte* const extension = &packet[kIcrcHeadersBytes];
  if (starts_write(parsed.op)) {
    parsed.address = uint64_t{word_at(extension)} << 32 | word_at(extension + 4);
    parsed.key = word_at(extension + 8);
    parsed.message_bytes = word_at(extension + 12);
  } else if (parsed.op == RoceOp::kAcknowledge) {
    parsed.syndrome = word_at(extension) >> 24;
    parsed.msn = word_at(extension) & kMask24;
  }
  if (has_immediate(parsed.op)) parsed.immediate = word_at(&packet[start - 4]);
  return true;
}

constexpr uint32_t pad_for(size_t payload_bytes) { return -payload_bytes & 3; }

// Of the IPv4 packet.
constexpr uint32_t roce_packet_bytes(RoceOp op, uint32_t payload_bytes) {
  return kIcrcHeadersBytes + extension_bytes(op) + payload_bytes + pad_for(payload_bytes) +
         kIcrcBytes;
}

// Writes all of a frame that comes before the payload, and returns where that goes. The path's
// remote port must be kRocePort.
inline std::byte* write_roce_headers(std::byte* frame, const Path& path, uint16_t local_port,
                                     uint8_t traffic_class, const RoceHeaders& headers,
                                     uint32_t payload_bytes) {
  using namespace roce_layout;
  const RoceOp op = headers.op;
  std::byte* at = write_udp_headers(frame, path, local_port,
                                    roce_packet_bytes(op, payload_bytes) - kBth, {}, traffic_class);
  const uint32_t opcode = static_cast<uint32_t>(headers.service) | static_cast<uint32_t>(op);
  // With the migration bit, as on a connection that has no other path.
  const uint32_t flags = headers.service == Service::kNotification ? 0 : 0x40;
  at = put_word(at, opcode << 24 | (flags | pad_for(payload_bytes) << 4) << 16 | 0xffff);
  at = put_word(at, headers.queue_pair | (headers.service == Service::kNotification ? kBecn : 0));
  at = put_word(at, uint32_t{headers.wants_ack} << 31 | (headers.psn & kMask24));
  if (starts_write(op)) {
    at = put_word(put_word(at, headers.address >> 32), static_cast<uint32_t>(headers.address));
    at = put_word(put_word(at, headers.key), headers.message_bytes);
  } else if (op == RoceOp::kAcknowledge) {
    at = put_word(at, uint32_t{headers.syndrome} << 24 | (headers.msn & kMask24));
  }
  return has_immediate(op) ? put_word(at, headers.immediate) : at;
}

}  // namespace weir::wire
