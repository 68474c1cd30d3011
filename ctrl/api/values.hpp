// Parsers for what routes take, which the shell shares. Each throws config::Error.
#pragma once

#include <cstdint>
#include <string_view>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "ctrl/config/units.hpp"

namespace weir::api {

using config::parse_mac;

inline wire::Ipv4 parse_address(std::string_view text) {
  if (const auto address = wire::parse_ipv4(text)) return *address;
  throw config::Error(config::quote(text) + " is not an IPv4 address, such as 10.0.0.1");
}

inline wire::Prefix parse_prefix(std::string_view text) {
  if (config::lower(text) == "default") return {.length = 0};
  if (const auto prefix = wire::parse_prefix(text)) return *prefix;
  throw config::Error(config::quote(text) + " is not an IPv4 prefix, such as 10.1.0.0/16");
}

inline uint16_t parse_vlan(std::string_view text) {
  return config::parse_integer(text, 1, config::kMaxVlan);
}

inline uint32_t parse_mtu(std::string_view text) {
  return config::parse_integer(text, config::kMinMtu, config::kMaxMtu);
}

inline uint32_t parse_snap_bytes(std::string_view text) {
  return config::parse_integer(text, 0, UINT32_MAX);
}

inline uint64_t parse_index(std::string_view text) {
  return config::parse_integer(text, 0, UINT16_MAX);
}

// One of DPDK's levels, by its number or name.
inline uint32_t parse_log_level(std::string_view text) {
  uint32_t level = 0;
  for (const char* name :
       {"emergency", "alert", "critical", "error", "warning", "notice", "info", "debug"}) {
    if (text == std::to_string(++level) || config::lower(text) == name) return level;
  }
  throw config::Error(config::quote(text) +
                      " is not a log level: 1 to 8, or warning, info or debug");
}

inline uint64_t parse_count(std::string_view text) {
  return config::parse_integer(text, 1, INT64_MAX);
}

}  // namespace weir::api
