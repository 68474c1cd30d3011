// The ICMP messages that a switch sends, as whole IPv4 packets. No DPDK.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/wire/net/frame.hpp"

namespace weir::forward {

struct IcmpError {
  uint8_t type = 0;
  uint8_t code = 0;
  uint16_t mtu = 0;
};

inline constexpr IcmpError kNetworkUnreachable{3, 0};
inline constexpr IcmpError kHostUnreachable{3, 1};
inline constexpr IcmpError kProtocolUnreachable{3, 2};
inline constexpr IcmpError kPortUnreachable{3, 3};
inline constexpr IcmpError kTtlExceeded{11, 0};
constexpr IcmpError fragmentation_needed(uint16_t mtu) { return {3, 4, mtu}; }

// Returns an empty packet unless `request` is an undamaged echo request.
std::vector<std::byte> echo_reply(const wire::Ipv4Packet& request);

// Returns an empty packet where RFC 1812 forbids an error: for another ICMP error, a later
// fragment, or a source that is not unicast.
std::vector<std::byte> icmp_error(IcmpError error, const wire::Ipv4Packet& cause, wire::Ipv4 from);

}  // namespace weir::forward
