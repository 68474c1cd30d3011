// Frames for seeds, and the repairs that let a mutated one past its lengths and checksums.
#pragma once

#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/roce/packet.hpp"
#include "tests/fuzz/target.hpp"

namespace weir::fuzz {

// Bits that spare a field, so that the checks themselves are tried too.
inline constexpr uint8_t kKeepLengths = 1;
inline constexpr uint8_t kKeepIpChecksum = 2;
inline constexpr uint8_t kKeepIcrc = 4;
inline constexpr uint8_t kKeepChecksum = 8;

void mend(Buffer& frame, uint8_t kept = 0);

// These are of an Ethernet frame, and false if it has no such field.
bool has_sound_ip_header(wire::Bytes frame);
bool has_sound_checksum(wire::Bytes frame);  // TCP's or UDP's.
bool has_sound_icrc(wire::Bytes frame);

Buffer udp_frame(const wire::Path& path, uint16_t source_port, wire::Bytes head,
                 wire::Bytes body = {}, uint8_t traffic_class = wire::kEcnCapable);
Buffer roce_frame(wire::Path path, const wire::RoceHeaders& headers, wire::Bytes payload);
// The same frame with another IP header's byte, such as its protocol.
Buffer with_ip_byte(Buffer frame, size_t offset, uint8_t value);

}  // namespace weir::fuzz
