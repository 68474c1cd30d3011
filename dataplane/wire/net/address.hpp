// MAC, IPv4 and UDP addresses, and the return path to a peer.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weir::wire {

// Control messages and lane 0 use this UDP port; lane n uses the port n above it.
inline constexpr uint16_t kDefaultUdpPort = 4800;

struct Mac {
  std::array<uint8_t, 6> octets{};
  auto operator<=>(const Mac&) const = default;
};

struct Ipv4 {
  uint32_t value = 0;  // Host byte order.
  auto operator<=>(const Ipv4&) const = default;
};

// An address and the length of its network, as in 10.0.0.1/24.
struct Prefix {
  Ipv4 address;
  uint8_t length = 32;

  uint32_t mask() const { return length == 0 ? 0 : ~uint32_t{0} << (32 - length); }
  bool contains(Ipv4 other) const { return ((address.value ^ other.value) & mask()) == 0; }
  auto operator<=>(const Prefix&) const = default;
};

struct Endpoint {
  Ipv4 address;
  uint16_t port = 0;
  auto operator<=>(const Endpoint&) const = default;
};

// The path by which a datagram reached a switch. Replies go back along it.
struct Path {
  uint16_t port = 0;  // The switch's port.
  uint16_t vlan = 0;  // The tag that the frame had, or 0.
  Mac local_mac;
  Mac remote_mac;
  Ipv4 local_address;
  Endpoint remote;
  bool operator==(const Path&) const = default;
};

std::optional<Mac> parse_mac(std::string_view text);
std::optional<Ipv4> parse_ipv4(std::string_view text);
// With no "/length", the prefix is the one address.
std::optional<Prefix> parse_prefix(std::string_view text);

std::string to_string(const Mac& mac);
std::string to_string(Ipv4 address);
std::string to_string(const Prefix& prefix);
std::string to_string(const Endpoint& endpoint);

}  // namespace weir::wire
