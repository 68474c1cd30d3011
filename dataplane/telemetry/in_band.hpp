// What an INT source, transit hop and sink do to a packet. The payload stays where it is, and the
// headers before it move. Lengths and checksums follow every change.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "dataplane/telemetry/segment.hpp"
#include "dataplane/telemetry/settings.hpp"
#include "dataplane/wire/int/header.hpp"

namespace weir::telemetry {

inline bool uses_port(const Segment& segment, Signal signal) {
  return segment.is_udp && signal.udp_port != 0;
}

// Whether the packet says that it carries INT.
inline bool is_signalled(const Segment& segment, Signal signal) {
  if (uses_port(segment, signal)) return segment.destination_port() == signal.udp_port;
  return std::to_integer<uint8_t>(segment.frame[segment.ip + 1]) >> 2 == signal.dscp;
}

// Parses the INT header of a signalled packet. Returns nothing if it is truncated or inconsistent.
inline std::optional<wire::IntHeader> find_int(const Segment& segment, Signal signal) {
  return wire::parse_int(
      {segment.frame + segment.payload, segment.end - segment.payload},
      uses_port(segment, signal) ? wire::IntHeader::kSavesPort : wire::IntHeader::kSavesDscp);
}

// A packet's lengths and checksums. They are read before its headers move and written after, since
// a load from bytes that were just stored at another width stalls the core.
class LengthsAndChecksums {
 public:
  explicit LengthsAndChecksums(const Segment& segment)
      : length_(segment.ip_length()),
        ip_checksum_(wire::load<uint16_t>(segment.frame + segment.ip + kIpChecksumAt)),
        checksum_(wire::load<uint16_t>(segment.frame + segment.checksum_at())) {}

  // Writes the fields back after the packet has grown by `bytes`, and its content's sum has
  // changed.
  void update(Segment& segment, int32_t bytes, uint64_t old_sum, uint64_t new_sum) const {
    std::byte* const ip = segment.frame + segment.ip;
    const uint16_t length = __builtin_bswap16(static_cast<uint16_t>(length_ + bytes));
    wire::store(ip + offsetof(wire::Ipv4Header, length), length);
    wire::store(ip + kIpChecksumAt,
                wire::adjust_checksum(ip_checksum_, __builtin_bswap16(length_), length));
    const auto carried = static_cast<uint16_t>(length_ - (segment.transport - segment.ip));
    const uint64_t old_word = __builtin_bswap16(carried);
    const uint64_t new_word = __builtin_bswap16(static_cast<uint16_t>(carried + bytes));
    // The pseudo-header has the length, and UDP's own has it again.
    const uint64_t times = segment.is_udp ? 2 : 1;
    if (segment.is_udp) {
      wire::store(segment.frame + segment.transport + offsetof(wire::UdpHeader, length),
                  static_cast<uint16_t>(new_word));
    }
    wire::store(
        segment.frame + segment.checksum_at(),
        segment.adjusted(checksum_, old_sum + times * old_word, new_sum + times * new_word));
    segment.end += static_cast<uint32_t>(bytes);
  }

 private:
  static constexpr size_t kIpChecksumAt = offsetof(wire::Ipv4Header, checksum);

  uint16_t length_;
  uint16_t ip_checksum_;
  uint16_t checksum_;
};

// The functions below take a segment that is whole, and move its `frame`.

// Takes sizeof(IntHeader) bytes before the frame.
void begin_int(Segment& segment, Signal signal, uint8_t max_hops);

// Leaves the packet as it was before begin_int().
void remove_int(Segment& segment, const wire::IntHeader& header);

enum class Push : uint8_t { kPushed, kNoHopsLeft, kNoRoom };

// One hop's change to a packet: a new record, or else the flag that says why there is none.
class Insertion {
 public:
  // The packet may grow by `room` bytes.
  Insertion(const wire::IntHeader& header, uint32_t room)
      : instructions_(header.instructions),
        words_(header.words),
        flags_(header.flags),
        remaining_hops_(header.remaining_hops),
        old_sum_(sum()) {
    const uint32_t words = header.hop_words();
    if (remaining_hops_ == 0) {
      flags_ |= wire::IntHeader::kHopsExceeded;
      outcome_ = Push::kNoHopsLeft;
    } else if (4 * words > room || words_ + words > UINT8_MAX) {
      flags_ |= wire::IntHeader::kMtuExceeded;
      outcome_ = Push::kNoRoom;
    } else {
      bytes_ = 4 * words;
      words_ += words;
      --remaining_hops_;
    }
  }

  uint32_t bytes() const { return bytes_; }
  Push outcome() const { return outcome_; }

  // Moves the frame's start to `to`, and writes there all that comes before the old stack.
  [[gnu::always_inline]] void write(std::byte* to, Segment& segment,
                                    const wire::IntHop& hop) const {
    using wire::IntHeader;
    const LengthsAndChecksums original(segment);
    move_down(to, std::exchange(segment.frame, to), segment.payload + sizeof(IntHeader));
    std::byte* const header = to + segment.payload;
    header[offsetof(IntHeader, words)] = static_cast<std::byte>(words_);
    header[offsetof(IntHeader, flags)] = static_cast<std::byte>(flags_);
    header[offsetof(IntHeader, remaining_hops)] = static_cast<std::byte>(remaining_hops_);
    const uint64_t record_sum =
        bytes_ == 0 ? 0 : write_hop(header + sizeof(IntHeader), bytes_ / 4, instructions_, hop);
    original.update(segment, static_cast<int32_t>(bytes_), old_sum_, sum() + record_sum);
  }

 private:
  // Moves a few dozen bytes to a lower address, faster than a call to memmove.
  static void move_down(std::byte* to, const std::byte* from, size_t bytes) {
    using Block = std::array<uint64_t, 2>;
    const size_t last = bytes - sizeof(Block);
    const auto tail = wire::load<Block>(from + last);
    for (size_t at = 0; at < last; at += sizeof(Block))
      wire::store(to + at, wire::load<Block>(from + at));
    wire::store(to + last, tail);
  }

  // Returns the checksum contribution of the header fields that change.
  uint32_t sum() const { return flags_ + ((words_ + remaining_hops_) << 8); }

  uint16_t instructions_;
  uint32_t words_;
  uint32_t flags_;
  uint32_t remaining_hops_;
  uint32_t old_sum_;
  uint32_t bytes_ = 0;
  Push outcome_ = Push::kPushed;
};

// Takes at most `room` bytes before the frame.
inline Push push_hop(Segment& segment, const wire::IntHeader& header, const wire::IntHop& hop,
                     uint32_t room) {
  const Insertion insertion(header, room);
  insertion.write(segment.frame - insertion.bytes(), segment, hop);
  return insertion.outcome();
}

}  // namespace weir::telemetry
