// RoCEv2's invariant CRC: Ethernet's CRC-32 of an IPv4 packet, less the fields that routers change.
//
// zlib, ISA-L and DPDK cannot mask a header in passing or join two CRCs in one multiplication, and
// on a processor without AVX-512 they multiply only 128 bits at a time.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "dataplane/wire/bytes.hpp"

namespace weir::wire {

// The IPv4, UDP and base transport headers, which hold every masked field.
inline constexpr uint32_t kIcrcHeadersBytes = 40;
inline constexpr uint32_t kIcrcBytes = 4;
inline constexpr uint32_t kMaxCrcSkip = 4096 + 64;
inline constexpr int32_t kMinCrcSkip = -256;
// Crc::balance works on this many bytes, with the word that it chooses this far before their end.
inline constexpr int32_t kBalancedBytes = 140;
inline constexpr int32_t kBalanceBack = 76;

// One processor's way. Each function gives the CRC's raw register, and the ICRC is its complement.
// A register is linear: that of A and then B is skip(that of A, B's size) ^ update(0, B).
struct Crc {
  std::string_view name;
  // Of the first kIcrcHeadersBytes or more of a packet that has no IP options.
  uint32_t (*of_packet)(Bytes start);
  uint32_t (*update)(uint32_t state, Bytes bytes);
  // Over zeros, or back over them: a multiple of 4, from kMinCrcSkip to kMaxCrcSkip.
  uint32_t (*skip)(uint32_t state, int32_t zeros);
  // Copies the bytes, and gives update(0, bytes).
  uint32_t (*copy)(std::byte* to, Bytes bytes);
  // What to XOR into that word of a packet, so that the register is 0 after kBalancedBytes.
  uint32_t (*balance)(const std::byte* packet);
};

// Those that this processor runs, the fastest first.
std::span<const Crc> available_crcs();

inline const Crc& crc() {
  static const Crc fastest = available_crcs().front();
  return fastest;
}

// These take a whole IPv4 packet, which ends with its ICRC.
inline uint32_t icrc_of(Bytes packet) {
  return ~crc().of_packet(packet.first(packet.size() - kIcrcBytes));
}
inline bool has_intact_icrc(Bytes packet) {
  return icrc_of(packet) == load<uint32_t>(packet.last(kIcrcBytes).data());
}

}  // namespace weir::wire
