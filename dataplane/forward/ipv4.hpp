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

// Hashes a flow for ECMP. Each switch needs its own `seed`, or every tier would split flows alike.
uint32_t flow_hash(const wire::Ipv4Packet& packet, uint64_t seed);

// Rewrites the 16-bit word at `offset` of an IPv4 header, and its checksum to match.
inline void replace_word(std::byte* header, size_t offset, uint16_t word) {
  std::byte* const checksum = header + offsetof(wire::Ipv4Header, checksum);
  wire::store(checksum, wire::adjust_checksum(wire::load<uint16_t>(checksum),
                                              wire::load<uint16_t>(header + offset), word));
  wire::store(header + offset, word);
}

void decrement_ttl(std::byte* header);

// Sets ECN's congestion mark. Returns false unless the frame is ECN-capable IPv4.
bool mark_congestion(std::span<std::byte> frame);

// A kernel leaves a TCP or UDP checksum for the device to finish, and a veth never does. Such a
// field holds the sum of the pseudo-header alone.
bool has_unfinished_checksum(const wire::Ipv4Packet& packet);
// Finishes such a checksum in an IPv4 or IPv6 frame. Returns whether there was one.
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
