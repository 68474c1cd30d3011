// A frame that a core left to the control plane, and the ways to answer it.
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
  wire::Ipv4Packet packet;  // If it is IPv4.
  bool is_own = false;      // The switch made it, so there is no sender to tell.
};

// Everything goes back the way that it came, so no answer needs a route or a neighbour.
class Responder {
 public:
  explicit Responder(pipeline::Dataplane& dataplane)
      : dataplane_(dataplane), reporter_(dataplane.reporter_for(dataplane.settings.cores)) {}

  void drop(const Punt& punt, pipeline::Drop reason);
  // Drops it, and tells its sender why.
  void refuse(const Punt& punt, pipeline::Drop reason, forward::IcmpError error, Time now);
  void answer_echo(const Punt& punt, Time now);
  void answer_arp(const Punt& punt, const wire::Arp& request);

  // An untagged frame.
  void send(const forward::Interface& interface, pipeline::Packet frame);
  // Rewrites a packet for its next hop and sends it, or refuses it if it is too large for that.
  void route(Punt punt, const forward::Interface& interface, const wire::Mac& neighbour, Time now);

 private:
  // A token bucket.
  struct Allowance {
    bool spend(Time now);

    Duration interval;
    uint32_t burst = 0;
    Time paid_until{};
  };

  void send_back(const Punt& punt, pipeline::Packet frame);
  void send_icmp(const Punt& punt, const std::vector<std::byte>& packet);

  pipeline::Dataplane& dataplane_;
  pipeline::Reporter reporter_;
  Allowance errors_{std::chrono::milliseconds(1), 64};
  Allowance echoes_{std::chrono::microseconds(50), 1024};
};

}  // namespace weir::control
