// The worst-hop record of Weir's own packets.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dataplane/telemetry/segment.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::telemetry {

// Returns whether the segment is Weir's protocol, to or from a lane's UDP port.
inline bool is_weirs(const Segment& segment, uint16_t first_port) {
  const auto is_lane = [&](uint16_t port) { return uint32_t{port} - first_port < wire::kMaxLanes; };
  return segment.is_udp && segment.end >= segment.payload + sizeof(wire::Preamble) &&
         (is_lane(segment.source_port()) || is_lane(segment.destination_port())) &&
         segment.frame[segment.payload] == std::byte{wire::kMagic};
}

// Of such a segment. Ranks of wire version 1 do not.
inline bool heeds_stamps(const Segment& segment) {
  return wire::load<wire::Preamble>(segment.frame + segment.payload).version > 1;
}

// Records this hop in a contribution or result, if it is worse than the hop recorded there.
inline void stamp(const Segment& segment, const wire::Telemetry& hop, bool device_sums) {
  if (segment.end < segment.payload + wire::kHeaderBytes) return;
  std::byte* const header = segment.frame + segment.payload;
  const size_t offset = wire::telemetry_offset(wire::load<wire::Preamble>(header));
  if (offset == 0) return;
  std::byte* const field = header + offset;
  const auto old = wire::load<wire::Telemetry>(field);
  if (!wire::is_worse(hop, old)) return;
  wire::store(field, hop);
  if (!device_sums) segment.mend_checksum(wire::sum_words(old), wire::sum_words(hop));
}

}  // namespace weir::telemetry
