// Parsers for what routes take, which the shell shares. Each throws config::Error.
#pragma once

#include <cstdint>
#include <string_view>

#include "dataplane/wire/net/address.hpp"

namespace weir::api {

wire::Ipv4 parse_address(std::string_view text);
wire::Prefix parse_prefix(std::string_view text);  // Also "default".
wire::Mac parse_mac(std::string_view text);
uint16_t parse_vlan(std::string_view text);
uint32_t parse_mtu(std::string_view text);
uint32_t parse_snap_bytes(std::string_view text);
uint64_t parse_count(std::string_view text);

}  // namespace weir::api
