// Handles the frames that cores punt to the control plane: drops, ARP and ICMP replies, and
// routing.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/egress/reporter.hpp"
#include "dataplane/forward/icmp.hpp"
#include "dataplane/runtime/dataplane.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::control {

struct Punt {
  pipeline::Packet frame;
  uint16_t port = 0;
  uint16_t vlan = 0;  // 0 off the bridge.
  wire::Link link;
  wire::Ipv4Packet packet;  // Set if the frame is IPv4.
  bool is_own = false;      // The switch made the frame, so a failure sends no ICMP error.
};

// Replies leave by the port and VLAN of the request, so they need no route or neighbour.
class SlowPath {
 public:
  explicit SlowPath(pipeline::Dataplane& dataplane)
      : dataplane_(dataplane), reporter_(dataplane.reporter_for(dataplane.settings.cores)) {}

  void drop(const Punt& punt, pipeline::Drop reason);
  // Drops the frame, and sends its sender an ICMP error.
  void refuse(const Punt& punt, pipeline::Drop reason, forward::IcmpError error, Time now);
  void answer_echo(const Punt& punt, Time now);
  void answer_arp(const Punt& punt, const wire::Arp& request);

  // `frame` must be untagged.
  void send(const forward::Interface& interface, pipeline::Packet frame);
  // Rewrites a packet for its next hop and sends it. Refuses one that is too large and has DF set.
  void route(Punt punt, const forward::Interface& interface, const wire::Mac& neighbour, Time now);

 private:
  struct TokenBucket {
    bool spend(Time now);

    Duration interval;
    uint32_t burst = 0;
    Time paid_until{};
  };

  void send_back(const Punt& punt, pipeline::Packet frame);
  void send_icmp(const Punt& punt, const std::vector<std::byte>& packet);

  pipeline::Dataplane& dataplane_;
  pipeline::Reporter reporter_;
  TokenBucket errors_{std::chrono::milliseconds(1), 64};
  TokenBucket echoes_{std::chrono::microseconds(50), 1024};
};

}  // namespace weir::control
