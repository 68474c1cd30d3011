// What a router does to an IPv4 packet. No DPDK.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "dataplane/wire/net/frame.hpp"

namespace weir::forward {

// Whether an address can be one host's, and so a routed packet's source or destination.
constexpr bool is_unicast(wire::Ipv4 address) {
  const uint32_t first = address.value >> 24;
  return first != 0 && first != 127 && first < 224;
}

// The same for all packets of a flow. Switches differ in `seed`, or every tier would split flows
// as the one before it did.
uint32_t flow_hash(const wire::Ipv4Packet& packet, uint64_t seed);

// Rewrites the 16-bit word at `offset` of an IPv4 header, and its checksum to match.
inline void replace_word(std::byte* header, size_t offset, uint16_t word) {
  std::byte* const checksum = header + offsetof(wire::Ipv4Header, checksum);
  wire::store(checksum, wire::adjust_checksum(wire::load<uint16_t>(checksum),
                                              wire::load<uint16_t>(header + offset), word));
  wire::store(header + offset, word);
}

void decrement_ttl(std::byte* header);

// Sets ECN's congestion mark. False unless the frame is IPv4 from a sender that understands it.
bool mark_congestion(std::span<std::byte> frame);

// A kernel leaves a TCP or UDP checksum for the device to finish, and a veth never does. Such a
// field holds the sum of the pseudo-header alone.
bool has_unfinished_checksum(const wire::Ipv4Packet& packet);
// Finishes it, for IPv4 and IPv6, in a frame that needs it. Returns whether it did.
bool finish_checksum(std::span<std::byte> frame, wire::Framing link);

// Cuts a packet into fragments for a smaller MTU. Options are left out of them.
class Fragments {
 public:
  Fragments(const wire::Ipv4Packet& packet, uint32_t mtu) : rest_(packet), mtu_(mtu) {}

  bool empty() const { return rest_.payload.empty(); }
  wire::Ipv4Packet next();

 private:
  wire::Ipv4Packet rest_;
  uint32_t mtu_;
};

}  // namespace weir::forward
