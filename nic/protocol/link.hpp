// Where a rank's protocol logic puts its packets: a transport, or the simulator.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::wire {
struct Admit;
}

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

  // Comes before each heartbeat of a seat, for a link that has to connect to the seat's lanes.
  virtual void prepare(const wire::Endpoint& /*parent*/, const wire::Admit& /*terms*/) {}

  bool send_one(const wire::Endpoint& to, const Packet& packet) {
    return send(to, {&packet, 1}) == 1;
  }

 protected:
  ~Link() = default;
};

}  // namespace weir::host
