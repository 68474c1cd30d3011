// The worst-hop record of Weir's own RoCE packets, which has to keep their ICRC right.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dataplane/telemetry/segment.hpp"
#include "dataplane/wire/roce/connect.hpp"

namespace weir::telemetry {

inline bool is_roce(const Segment& segment) {
  return segment.is_udp && segment.destination_port() == wire::kRocePort;
}

// Records this hop in the first packet of a contribution or result, if it is worse than the hop
// recorded there. Other RoCE traffic is left alone. A wrong ICRC stays wrong. Returns the length
// of the write that the packet starts, if its sender heeds stamps, or else 0.
inline uint32_t stamp_roce(const Segment& segment, uint16_t first_port,
                           const wire::Telemetry& hop) {
  constexpr uint32_t kLongestStart = wire::kRoceOverheadBytes - wire::kIcrcBytes;
  constexpr uint16_t kFirstPortOfNics = 0xc000;
  std::byte* const ip = segment.frame + segment.ip;
  if (segment.end < segment.ip + kLongestStart + wire::kHeaderBytes ||
      segment.payload != segment.ip + wire::roce_layout::kBth) {
    return 0;
  }
  const auto op =
      static_cast<wire::RoceOp>(wire::load<uint8_t>(segment.frame + segment.payload) & ~0x20);
  if (!wire::starts_write(op)) return 0;
  const bool goes_down = uint32_t{segment.source_port()} - first_port < wire::kMaxLanes &&
                         segment.source_port() < kFirstPortOfNics;
  const uint32_t start = wire::kIcrcHeadersBytes + wire::extension_bytes(op) +
                         (goes_down ? sizeof(wire::RingPrefix) : 0);
  const auto address = __builtin_bswap64(wire::load<uint64_t>(ip + wire::kIcrcHeadersBytes));
  if (segment.end < segment.ip + start + wire::kHeaderBytes ||
      !(goes_down || (address == wire::kLaneAddress && segment.is_whole()))) {
    return 0;
  }
  const auto preamble = wire::load<wire::Preamble>(ip + start);
  const uint32_t field = start + wire::telemetry_offset(preamble);
  const uint32_t after = segment.ip_length() - wire::kIcrcBytes - field - sizeof hop;
  if (preamble.magic != wire::kMagic || field == start ||
      wire::goes_up(preamble.type) == goes_down || after > wire::kMaxCrcSkip || after % 4 != 0) {
    return 0;
  }
  constexpr uint32_t kDmaLength = wire::kIcrcHeadersBytes + 12;
  const uint32_t heeding =
      preamble.version > 1 ? __builtin_bswap32(wire::load<uint32_t>(ip + kDmaLength)) : 0;
  const auto old = wire::load<wire::Telemetry>(ip + field);
  if (!wire::is_worse(hop, old)) return heeding;
  wire::store(ip + field, hop);

  // A result's ICRC may be shared with other frames, so its prefix absorbs the change instead.
  const wire::Crc& crc = wire::crc();
  const uint32_t change = crc.update(0, wire::bytes_of(old)) ^ crc.update(0, wire::bytes_of(hop));
  const uint32_t word = goes_down ? start - sizeof(wire::RingPrefix::balance)
                                  : segment.ip_length() - wire::kIcrcBytes;
  const auto old_word = wire::load<uint32_t>(ip + word);
  const uint32_t new_word =
      old_word ^ crc.skip(change, static_cast<int32_t>(word - field - sizeof hop));
  wire::store(ip + word, new_word);
  segment.mend_checksum(wire::sum_words(old) + old_word, wire::sum_words(hop) + new_word);
  return heeding;
}

}  // namespace weir::telemetry
