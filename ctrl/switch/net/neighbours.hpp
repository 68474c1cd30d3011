// Resolves next hops with ARP, and holds their packets meanwhile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "ctrl/switch/net/slow_path.hpp"
#include "ctrl/switch/views.hpp"

namespace weir::control {

class Neighbours {
 public:
  Neighbours(pipeline::Dataplane& dataplane, SlowPath& slow_path)
      : dataplane_(dataplane), slow_path_(slow_path) {}

  // Forwards a routed packet now, or when its next hop has been resolved.
  void deliver(Punt punt, const forward::NextHop& hop, Time now);
  // If the MAC is unknown, sends an ARP request and returns nothing.
  std::optional<wire::Mac> look_up(const forward::NextHop& hop, Time now);
  // Updates the sender's entry. An unknown sender gets one only if its ARP was for the switch.
  void learn(const Punt& punt, const wire::Arp& arp, bool is_for_us, Time now);
  // Repeats ARP requests, and removes the neighbours that never answer.
  void advance(Time now);

  // These throw std::invalid_argument.
  void add_static(wire::Ipv4 address, const wire::Mac& mac, Time now);
  void erase(wire::Ipv4 address);
  std::vector<NeighbourView> views(Time now) const;

 private:
  struct Neighbour {
    const forward::Interface* interface = nullptr;
    std::optional<wire::Mac> mac;
    bool is_static = false;
    Time confirmed_at;
    Time request_at;
    uint32_t unanswered = 0;
    std::vector<Punt> held;
  };

  // Null if the table is full.
  Neighbour* find_or_add(wire::Ipv4 address, uint16_t interface, Time now);
  void send_request(wire::Ipv4 address, Neighbour& neighbour, Time now);
  void resolve(wire::Ipv4 address, Neighbour& neighbour, const wire::Mac& mac, Time now);
  std::vector<Punt> take_held(Neighbour& neighbour);

  pipeline::Dataplane& dataplane_;
  SlowPath& slow_path_;
  std::map<wire::Ipv4, Neighbour> neighbours_;
  size_t held_count_ = 0;
};

}  // namespace weir::control
