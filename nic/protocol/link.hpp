// Where a rank's protocol logic puts its packets: a transport, or the simulator.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/wire/bytes.hpp"

namespace weir::host {

// One datagram: `head`, then `body`.
struct Packet {
  wire::Bytes head;
  wire::Bytes body;
};

class Link {
 public:
  // Sends packets in order to one lane of one tree's switch, and keeps no pointer to them. Returns
  // how many it took; the rest found no room. What it took may still be lost.
  virtual size_t send(uint16_t tree, uint16_t lane, std::span<const Packet> packets) = 0;

  bool send_one(uint16_t tree, uint16_t lane, const Packet& packet) {
    return send(tree, lane, {&packet, 1}) == 1;
  }

 protected:
  ~Link() = default;
};

}  // namespace weir::host
