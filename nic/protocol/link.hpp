// Where a rank's protocol logic puts its packets: a transport, or the simulator.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/wire/address.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir::host {

// One datagram: `head`, then `body`.
struct Packet {
  wire::Bytes head;
  wire::Bytes body;
};

class Link {
 public:
  // Sends packets in order, and keeps no pointer to them. Returns how many it took; the rest found
  // no room. What it took may still be lost. All that go to one address come from one UDP port.
  virtual size_t send(const wire::Endpoint& to, std::span<const Packet> packets) = 0;

  bool send_one(const wire::Endpoint& to, const Packet& packet) {
    return send(to, {&packet, 1}) == 1;
  }

 protected:
  ~Link() = default;
};

}  // namespace weir::host
