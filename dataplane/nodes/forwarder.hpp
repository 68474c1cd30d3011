// Forwards frames across the bridge, or to the next hop of a route.
#pragma once

#include <cstdint>

#include "dataplane/runtime/core.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::pipeline {

// A frame in transit.
struct Transit {
  static constexpr uint16_t kFromSwitch = 0xffff;

  Packet frame;
  uint32_t link_bytes = sizeof(wire::EthernetHeader);
  uint16_t tag = 0;
  uint16_t from = kFromSwitch;  // The bridge port that it must not return to.
  bool may_fragment = true;     // It must also be IPv4 without DF.
};

class Forwarder {
 public:
  explicit Forwarder(Core& core) : core_(core), dataplane_(core.dataplane) {}

  // Bridges a frame that needs no change. Returns false, and leaves the frame untouched, if it
  // needs a new tag or exceeds the MTU.
  bool pass_unchanged(uint16_t port, uint16_t vlan, wire::Framing link, Frame& frame) {
    const uint16_t tag = dataplane_.topology.port(port).tag_for(vlan);
    const auto bytes = static_cast<uint32_t>(frame.bytes.size());
    if (link.vlan != tag || link.bytes != wire::link_bytes(tag) ||
        bytes > link.bytes + dataplane_.ports[port]->mtu()) {
      return false;
    }
    if (frame.packet) {
      core_.transmit(port, std::move(frame.packet));
      return true;
    }
    std::byte* const room = core_.reserve(port, bytes);
    if (room == nullptr) return core_.pass_with_int(port, frame.bytes);
    std::memcpy(room, frame.bytes.data(), bytes);
    core_.stamp(port, {room, bytes});
    return true;
  }
  // Sends to the entry's port, or floods the VLAN if the destination is unknown.
  void bridge(uint16_t vlan, forward::MacTable::FdbEntry fdb, Transit transit);
  // Looks up the destination MAC, and then bridges.
  void send_on_vlan(uint16_t vlan, Transit transit);
  void send_on_port(uint16_t port, uint16_t tag, Transit transit);

  // Returns false, and leaves the frame untouched, if it has to be punted.
  bool route(uint16_t port, Frame& frame, wire::Framing link, const wire::Ipv4Packet& packet);

 private:
  void flood(uint16_t vlan, const Transit& transit);
  bool fits_without_int(uint16_t port, const Transit& transit);
  bool fragment(uint16_t port, const Transit& transit);

  Core& core_;
  Dataplane& dataplane_;
};

// Returns the MTU of the port that leads to a neighbour.
uint32_t mtu_towards(const Dataplane& dataplane, const forward::Interface& interface,
                     const wire::Mac& neighbour);

// Gives a routed frame its next hop's untagged Ethernet header, and counts down its TTL.
void rewrite_for_next_hop(rte_mbuf& frame, uint32_t link_bytes, const wire::Mac& source,
                          const wire::Mac& destination);

std::optional<forward::NextHop> next_hop(const Dataplane& dataplane,
                                         const wire::Ipv4Packet& packet);

}  // namespace weir::pipeline
