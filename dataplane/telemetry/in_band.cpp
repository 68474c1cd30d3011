#include "dataplane/telemetry/in_band.hpp"

namespace weir::telemetry {
namespace {

using wire::IntHeader;

constexpr uint32_t kDscpMask = 0xfc;

// These two return the old value. The ECN bits are left unchanged.
uint16_t exchange_dscp(const Segment& segment, uint32_t traffic_class) {
  const auto word = wire::load<uint16_t>(segment.frame + segment.ip);
  segment.replace_ip_word(
      0, static_cast<uint16_t>((word & ~(kDscpMask << 8)) | (traffic_class & kDscpMask) << 8));
  return word >> 8 & kDscpMask;
}

uint16_t exchange_port(const Segment& segment, uint16_t port) {
  const uint16_t old = segment.destination_port();
  wire::store<wire::BigEndian<uint16_t>>(
      segment.frame + segment.transport + offsetof(wire::UdpHeader, destination_port), port);
  segment.mend_checksum(__builtin_bswap16(old), __builtin_bswap16(port));
  return old;
}

}  // namespace

void begin_int(Segment& segment, Signal signal, uint8_t max_hops) {
  IntHeader header{.remaining_hops = max_hops};
  if (uses_port(segment, signal)) {
    header.kind = IntHeader::kSavesPort;
    header.saved = exchange_port(segment, signal.udp_port);
  } else {
    header.saved = exchange_dscp(segment, uint32_t{signal.dscp} << 2);
  }
  std::memmove(segment.frame - sizeof header, segment.frame, segment.payload);
  segment.frame -= sizeof header;
  wire::store(segment.frame + segment.payload, header);
  LengthsAndChecksums(segment).update(segment, sizeof header, 0, wire::sum_words(header));
}

void remove_int(Segment& segment, const IntHeader& header) {
  if ((header.kind & IntHeader::kKindMask) == IntHeader::kSavesPort) {
    exchange_port(segment, header.saved);
  } else {
    exchange_dscp(segment, header.saved);
  }
  const uint32_t bytes = header.bytes();
  const uint16_t removed = wire::sum_bytes({segment.frame + segment.payload, bytes});
  std::memmove(segment.frame + bytes, segment.frame, segment.payload);
  segment.frame += bytes;
  LengthsAndChecksums(segment).update(segment, -static_cast<int32_t>(bytes), removed, 0);
}

}  // namespace weir::telemetry
