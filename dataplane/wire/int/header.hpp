// In-band Network Telemetry, INT-MD 2.1: the headers after TCP's or UDP's, and one hop's record.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "dataplane/wire/net/frame.hpp"

namespace weir::wire {

inline constexpr uint8_t kMaxDscp = 63;

// Bits of the instruction bitmap.
inline constexpr uint16_t kIntNode = 0x8000;
inline constexpr uint16_t kIntPorts = 0x4000;
inline constexpr uint16_t kIntLatency = 0x2000;
inline constexpr uint16_t kIntQueue = 0x1000;
inline constexpr uint16_t kIntIngressTime = 0x0800;
inline constexpr uint16_t kIntEgressTime = 0x0400;
inline constexpr uint16_t kIntLevel2Ports = 0x0200;
inline constexpr uint16_t kIntUtilisation = 0x0100;
inline constexpr uint16_t kIntMeasured = kIntNode | kIntPorts | kIntLatency | kIntQueue |
                                         kIntIngressTime | kIntEgressTime | kIntUtilisation;

// Returns the length of a hop's record. Three instructions take two words, and the rest one.
constexpr uint32_t int_words(uint16_t instructions) {
  if (instructions == kIntMeasured) return 9;  // Not every x86 counts bits in one instruction.
  constexpr uint32_t kWide = kIntIngressTime | kIntEgressTime | kIntLevel2Ports;
  return static_cast<uint32_t>(std::popcount(instructions | (instructions & kWide) << 16));
}

// All ones stands for a value that is not known.
struct IntHop {
  static constexpr uint32_t kUnknownQueue = 0xffffff;
  static constexpr uint32_t kFullUtilisation = 10000;

  uint32_t node = UINT32_MAX;
  uint16_t ingress_port = UINT16_MAX;
  uint16_t egress_port = UINT16_MAX;
  uint32_t latency_ns = UINT32_MAX;
  uint32_t queue_bytes = kUnknownQueue;
  uint32_t utilisation = UINT32_MAX;
  uint64_t ingress_ns = UINT64_MAX;  // Since 1970.
  uint64_t egress_ns = UINT64_MAX;
};

// Fills `words`, which are int_words(instructions) or more, and returns their unfolded sum.
inline uint64_t write_hop(std::byte* to, uint32_t words, uint16_t instructions, const IntHop& hop) {
  const std::byte* const end = to + size_t{4} * words;
  uint64_t sum = 0;
  const auto put = [&](uint32_t value) {
    const uint32_t word = __builtin_bswap32(value);
    store(to, word);
    to += sizeof word;
    sum += word;
  };
  const auto put_wide = [&](uint64_t value) {
    put(static_cast<uint32_t>(value >> 32));
    put(static_cast<uint32_t>(value));
  };
  if ((instructions & kIntNode) != 0) put(hop.node);
  if ((instructions & kIntPorts) != 0) put(uint32_t{hop.ingress_port} << 16 | hop.egress_port);
  if ((instructions & kIntLatency) != 0) put(hop.latency_ns);
  if ((instructions & kIntQueue) != 0) put(hop.queue_bytes);  // A port's one queue has ID 0.
  if ((instructions & kIntIngressTime) != 0) put_wide(hop.ingress_ns);
  if ((instructions & kIntEgressTime) != 0) put_wide(hop.egress_ns);
  if ((instructions & kIntLevel2Ports) != 0) put_wide(UINT64_MAX);
  if ((instructions & kIntUtilisation) != 0) put(hop.utilisation);
  while (to != end) put(UINT32_MAX);
  return sum;
}

// `from` has int_words(instructions) words.
IntHop read_hop(const std::byte* from, uint16_t instructions);

// The shim and the metadata header. The stack follows, newest hop first.
struct IntHeader {
  // Values of `kind`: the type MD, and which original field `saved` holds.
  static constexpr uint8_t kSavesDscp = 0x10;
  static constexpr uint8_t kSavesPort = 0x14;
  static constexpr uint8_t kKindMask = 0xfc;
  // Bits of `flags`.
  static constexpr uint8_t kVersionMask = 0xf0;
  static constexpr uint8_t kVersion2 = 0x20;
  static constexpr uint8_t kDiscard = 0x08;
  static constexpr uint8_t kHopsExceeded = 0x04;
  static constexpr uint8_t kMtuExceeded = 0x02;
  static constexpr uint8_t kOwnWords = 3;

  uint8_t kind = kSavesDscp;
  uint8_t words = kOwnWords;  // With the stack, and without the shim.
  BigEndian<uint16_t> saved;
  uint8_t flags = kVersion2;
  uint8_t reserved = 0;
  uint8_t hop_length = int_words(kIntMeasured);
  uint8_t remaining_hops = 0;
  BigEndian<uint16_t> instructions = kIntMeasured;
  BigEndian<uint16_t> domain;
  BigEndian<uint16_t> domain_instructions;
  BigEndian<uint16_t> domain_flags;

  uint32_t hop_words() const { return hop_length & 0x1fU; }
  uint32_t stack_words() const { return words - kOwnWords; }
  uint32_t bytes() const { return 4 * (1U + words); }
};
static_assert(sizeof(IntHeader) == 16);

// Returns nothing unless `payload` starts with whole headers and a stack that agrees with them.
inline std::optional<IntHeader> parse_int(Bytes payload, uint8_t kind) {
  if (payload.size() < sizeof(IntHeader)) return std::nullopt;
  const auto header = load<IntHeader>(payload.data());
  const uint32_t needed = int_words(header.instructions);
  if ((header.kind & IntHeader::kKindMask) != kind ||
      (header.flags & IntHeader::kVersionMask) != IntHeader::kVersion2 ||
      header.words < IntHeader::kOwnWords || header.bytes() > payload.size() ||
      header.hop_words() == 0 || header.hop_words() < needed) {
    return std::nullopt;
  }
  // Only the default domain has a fixed record length. Others may add their own metadata.
  if (header.domain == 0 && (header.hop_words() != needed || header.stack_words() % needed != 0)) {
    return std::nullopt;
  }
  return header;
}

}  // namespace weir::wire
