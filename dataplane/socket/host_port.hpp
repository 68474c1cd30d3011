// Parses and resolves the switch addresses that a user gives.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dataplane/wire/net/address.hpp"

namespace weir::wire {

struct HostPort {
  std::string host;  // An IPv4 address or a name.
  uint16_t port = kDefaultUdpPort;
};

// "HOST[:PORT],...", as in WEIR_SWITCH. Throws std::invalid_argument.
std::vector<HostPort> parse_host_ports(std::string_view list);

// Throws std::invalid_argument for a name that the system does not know.
Endpoint resolve(const HostPort& where);

}  // namespace weir::wire
