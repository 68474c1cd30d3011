// Sends frames on their way: across the bridge, or to the next hop of a route.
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
  bool may_fragment = true;     // If it is IPv4, and its sender allows it.
};

class Forwarder {
 public:
  explicit Forwarder(Core& core) : core_(core), dataplane_(core.dataplane) {}

  // The usual case of bridging. False, with the frame untouched, if it does not suit the port as
  // it is.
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
  // To the station's port, or to every port of the VLAN if it is unknown.
  void bridge(uint16_t vlan, forward::MacTable::FdbEntry station, Transit transit);
  // Looks the station up first.
  void send_on_vlan(uint16_t vlan, Transit transit);
  void send_on_port(uint16_t port, uint16_t tag, Transit transit);

  // False, with the frame untouched, if it takes the control plane.
  bool route(uint16_t port, Frame& frame, wire::Framing link, const wire::Ipv4Packet& packet);

 private:
  void flood(uint16_t vlan, const Transit& transit);
  bool fits_without_int(uint16_t port, const Transit& transit);
  bool fragment(uint16_t port, const Transit& transit);

  Core& core_;
  Dataplane& dataplane_;
};

// The largest packet that reaches a neighbour.
uint32_t mtu_towards(const Dataplane& dataplane, const forward::Interface& interface,
                     const wire::Mac& neighbour);

// Gives a routed frame its next hop's untagged Ethernet header, and counts down its TTL.
void rewrite_for_next_hop(rte_mbuf& frame, uint32_t link_bytes, const wire::Mac& source,
                          const wire::Mac& destination);

std::optional<forward::NextHop> next_hop(const Dataplane& dataplane,
                                         const wire::Ipv4Packet& packet);

}  // namespace weir::pipeline
