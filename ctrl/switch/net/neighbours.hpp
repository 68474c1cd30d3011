// Resolves next hops with ARP, and holds their packets meanwhile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "ctrl/switch/net/responder.hpp"
#include "ctrl/switch/views.hpp"

namespace weir::control {

class Neighbours {
 public:
  Neighbours(pipeline::Dataplane& dataplane, Responder& responder)
      : dataplane_(dataplane), responder_(responder) {}

  // Sends a routed packet on, now or when its next hop has answered.
  void deliver(Punt punt, const forward::NextHop& hop, Time now);
  // None yet, if it has to be asked for.
  std::optional<wire::Mac> look_up(const forward::NextHop& hop, Time now);
  // A stranger is remembered only if it asked for the switch.
  void hear(const Punt& punt, const wire::Arp& arp, bool is_for_us, Time now);
  // Asks again, and gives up on the silent.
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
    Time heard_at;
    Time ask_at;
    uint32_t unanswered = 0;
    std::vector<Punt> held;
  };

  // Null if the table is full.
  Neighbour* find_or_add(wire::Ipv4 address, uint16_t interface, Time now);
  void ask(wire::Ipv4 address, Neighbour& neighbour, Time now);
  void resolve(wire::Ipv4 address, Neighbour& neighbour, const wire::Mac& mac, Time now);
  std::vector<Punt> take_held(Neighbour& neighbour);

  pipeline::Dataplane& dataplane_;
  Responder& responder_;
  std::map<wire::Ipv4, Neighbour> neighbours_;
  size_t held_count_ = 0;
};

}  // namespace weir::control
