// Echoes to a switch, and what the kernel knows of the way there.
#pragma once

#include <cstdint>
#include <string>
#include <system_error>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::doctor {

struct Probe {
  wire::Endpoint to;
  uint32_t packet_bytes = wire::kIpUdpBytes + sizeof(wire::Echo);  // With IP's header.

  bool is_answered = false;
  wire::Echo answer;  // From a switch of another version, only its preamble counts.
  Duration round_trip{};
  std::error_code error;  // The last error that the kernel reported, often from ICMP.
};

// Sends all probes at once with DF set, and repeats unanswered ones a few times within `patience`.
void send_probes(std::vector<Probe>& probes, Duration patience);

struct Egress {
  std::string interface;
  uint32_t interface_mtu = 0;
  uint32_t route_mtu = 0;  // The route's configured MTU, not a learned one; 0 for none.
};

// Throws std::system_error if there is no route.
Egress egress_to(wire::Ipv4 address);

}  // namespace weir::doctor
