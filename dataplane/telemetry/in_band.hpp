// What an INT source, transit hop and sink do to a packet. The payload stays where it is, and the
// headers before it move. Lengths and checksums follow every change.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "dataplane/telemetry/segment.hpp"
#include "dataplane/telemetry/settings.hpp"
#include "dataplane/wire/int.hpp"

namespace weir::telemetry {

inline bool uses_port(const Segment& segment, Signal signal) {
  return segment.is_udp && signal.udp_port != 0;
}

// Whether the packet says that it carries INT.
inline bool is_signalled(const Segment& segment, Signal signal) {
  if (uses_port(segment, signal)) return segment.destination_port() == signal.udp_port;
  return std::to_integer<uint8_t>(segment.frame[segment.ip + 1]) >> 2 == signal.dscp;
}

// Of a signalled packet. None if its headers are cut short, or lie.
inline std::optional<wire::IntHeader> find_int(const Segment& segment, Signal signal) {
  return wire::parse_int(
      {segment.frame + segment.payload, segment.end - segment.payload},
      uses_port(segment, signal) ? wire::IntHeader::kSavesPort : wire::IntHeader::kSavesDscp);
}

// For a packet whose content has grown by `bytes`, and changed from one sum to another.
inline void settle(Segment& segment, int32_t bytes, uint64_t old_sum, uint64_t new_sum) {
  const uint16_t length = segment.ip_length();
  segment.replace_ip_word(offsetof(wire::Ipv4Header, length),
                          __builtin_bswap16(static_cast<uint16_t>(length + bytes)));
  const auto carried = static_cast<uint16_t>(length - (segment.transport - segment.ip));
  const uint64_t old_word = __builtin_bswap16(carried);
  const uint64_t new_word = __builtin_bswap16(static_cast<uint16_t>(carried + bytes));
  // The pseudo-header has the length, and UDP's own has it again.
  const uint64_t times = segment.is_udp ? 2 : 1;
  if (segment.is_udp) {
    wire::store(segment.frame + segment.transport + offsetof(wire::UdpHeader, length),
                static_cast<uint16_t>(new_word));
  }
  segment.mend_checksum(old_sum + times * old_word, new_sum + times * new_word);
  segment.end += static_cast<uint32_t>(bytes);
}

// The functions below take a segment that is whole, and move its `frame`.

// Takes sizeof(IntHeader) bytes before the frame.
void begin_int(Segment& segment, Signal signal, uint8_t max_hops);

// Leaves the packet as it was before begin_int().
void remove_int(Segment& segment, const wire::IntHeader& header);

enum class Push : uint8_t { kPushed, kNoHopsLeft, kNoRoom };

// A hop's change to a packet. Where it adds no record, it sets the flag that says why.
struct Insertion {
  Insertion(const wire::IntHeader& found, uint32_t room)
      : header(found), old_sum(wire::sum_words(found)) {
    const uint32_t words = header.hop_words();
    if (header.remaining_hops == 0) {
      header.flags |= wire::IntHeader::kHopsExceeded;
      outcome = Push::kNoHopsLeft;
    } else if (4 * words > room || header.words + words > UINT8_MAX) {
      header.flags |= wire::IntHeader::kMtuExceeded;
      outcome = Push::kNoRoom;
    } else {
      bytes = 4 * words;
      header.words += words;
      --header.remaining_hops;
    }
  }

  // Into a segment that has a gap of `bytes` after its INT header.
  void write(Segment& segment, const wire::IntHop& hop) const {
    std::byte* const start = segment.frame + segment.payload;
    wire::store(start, header);
    uint64_t new_sum = wire::sum_words(header);
    if (bytes != 0)
      new_sum += wire::write_hop(start + sizeof header, bytes / 4, header.instructions, hop);
    settle(segment, static_cast<int32_t>(bytes), old_sum, new_sum);
  }

  wire::IntHeader header;
  uint64_t old_sum;
  uint32_t bytes = 0;
  Push outcome = Push::kPushed;
};

// Copies the headers before a payload, to a lower address if they overlap. They are at least 42
// bytes, so this beats a call.
inline void move_headers(std::byte* to, const Segment& segment) {
  using Block = std::array<uint64_t, 2>;
  const uint32_t last = segment.payload - sizeof(Block);
  const auto tail = wire::load<Block>(segment.frame + last);
  for (uint32_t at = 0; at < last; at += sizeof(Block))
    wire::store(to + at, wire::load<Block>(segment.frame + at));
  wire::store(to + last, tail);
}

// Takes at most `room` bytes before the frame.
inline Push push_hop(Segment& segment, const wire::IntHeader& header, const wire::IntHop& hop,
                     uint32_t room) {
  const Insertion insertion(header, room);
  move_headers(segment.frame - insertion.bytes, segment);
  segment.frame -= insertion.bytes;
  insertion.write(segment, hop);
  return insertion.outcome;
}

}  // namespace weir::telemetry
