#include "ctrl/switch/net/neighbours.hpp"

#include <stdexcept>

#include "dataplane/base/text.hpp"

namespace weir::control {
namespace {

using namespace std::chrono_literals;
using pipeline::Drop;

constexpr size_t kMaxHeldForOne = 64;
constexpr size_t kMaxHeld = 256;
constexpr Duration kRequestInterval = 500ms;
constexpr uint32_t kMaxUnanswered = 4;
// An entry stays in use during its refresh, so no packet is lost.
constexpr Duration kRefreshAfter = 30s;

}  // namespace

Neighbours::Neighbour* Neighbours::find_or_add(wire::Ipv4 address, uint16_t interface, Time now) {
  if (const auto known = neighbours_.find(address); known != neighbours_.end()) {
    return &known->second;
  }
  if (neighbours_.size() >= forward::NeighbourTable::kCapacity) return nullptr;
  return &(neighbours_[address] = {.interface = &dataplane_.topology.interfaces()[interface],
                                   .confirmed_at = now});
}

void Neighbours::deliver(Punt punt, const forward::NextHop& hop, Time now) {
  Neighbour* const neighbour = find_or_add(hop.address, hop.interface, now);
  if (neighbour != nullptr && neighbour->mac) {
    slow_path_.route(std::move(punt), *neighbour->interface, *neighbour->mac, now);
    return;
  }
  if (neighbour != nullptr && neighbour->unanswered == 0)
    send_request(hop.address, *neighbour, now);
  if (neighbour == nullptr || neighbour->held.size() >= kMaxHeldForOne || held_count_ >= kMaxHeld) {
    slow_path_.drop(punt, Drop::kNoNeighbour);
    return;
  }
  neighbour->held.push_back(std::move(punt));
  ++held_count_;
}

std::optional<wire::Mac> Neighbours::look_up(const forward::NextHop& hop, Time now) {
  Neighbour* const neighbour = find_or_add(hop.address, hop.interface, now);
  if (neighbour == nullptr) return std::nullopt;
  if (!neighbour->mac && neighbour->unanswered == 0) send_request(hop.address, *neighbour, now);
  return neighbour->mac;
}

void Neighbours::send_request(wire::Ipv4 address, Neighbour& neighbour, Time now) {
  const forward::Interface& interface = *neighbour.interface;
  const wire::Arp request{
      .sender_mac = interface.mac, .sender = interface.address.address, .target = address};
  slow_path_.send(interface, dataplane_.pools.copy(wire::arp_frame(request)));
  ++neighbour.unanswered;
  neighbour.request_at = now + kRequestInterval;
}

void Neighbours::learn(const Punt& punt, const wire::Arp& arp, bool is_for_us, Time now) {
  const forward::Topology& topology = dataplane_.topology;
  const auto interface = topology.interface_to(arp.sender);
  if (!interface ||
      !forward::Topology::is_at(topology.interfaces()[*interface], punt.port, punt.vlan) ||
      topology.is_own(punt.port, arp.sender) || !(is_for_us || neighbours_.contains(arp.sender))) {
    return;
  }
  Neighbour* const neighbour = find_or_add(arp.sender, *interface, now);
  if (neighbour != nullptr && !neighbour->is_static) {
    resolve(arp.sender, *neighbour, arp.sender_mac, now);
  }
}

void Neighbours::resolve(wire::Ipv4 address, Neighbour& neighbour, const wire::Mac& mac, Time now) {
  for (Punt& punt : take_held(neighbour)) {
    slow_path_.route(std::move(punt), *neighbour.interface, mac, now);
  }
  if (neighbour.mac != mac) dataplane_.neighbours.set(address, mac);
  neighbour.mac = mac;
  neighbour.confirmed_at = now;
  neighbour.request_at = now + kRefreshAfter;
  neighbour.unanswered = 0;
}

std::vector<Punt> Neighbours::take_held(Neighbour& neighbour) {
  held_count_ -= neighbour.held.size();
  return std::exchange(neighbour.held, {});
}

void Neighbours::advance(Time now) {
  std::vector<wire::Ipv4> expired;
  for (auto& [address, neighbour] : neighbours_) {
    if (neighbour.is_static || now < neighbour.request_at) continue;
    if (neighbour.unanswered < kMaxUnanswered) {
      send_request(address, neighbour, now);
      continue;
    }
    for (const Punt& punt : take_held(neighbour)) {
      slow_path_.refuse(punt, Drop::kNoNeighbour, forward::kHostUnreachable, now);
    }
    expired.push_back(address);
  }
  for (const wire::Ipv4 address : expired) erase(address);
}

void Neighbours::add_static(wire::Ipv4 address, const wire::Mac& mac, Time now) {
  if (wire::is_group(mac)) {
    throw std::invalid_argument(wire::to_string(mac) + " is a group address");
  }
  const auto interface = dataplane_.topology.interface_to(address);
  if (!interface) {
    throw std::invalid_argument(wire::to_string(address) +
                                " is on no network of a routed port or bridge address");
  }
  Neighbour* const neighbour = find_or_add(address, *interface, now);
  if (neighbour == nullptr) {
    throw std::invalid_argument(
        fmt::format("the table is full, at {} neighbours", neighbours_.size()));
  }
  neighbour->is_static = true;
  resolve(address, *neighbour, mac, now);
}

void Neighbours::erase(wire::Ipv4 address) {
  auto entry = neighbours_.extract(address);
  if (entry.empty())
    throw std::invalid_argument("there is no neighbour " + wire::to_string(address));
  for (const Punt& punt : take_held(entry.mapped())) slow_path_.drop(punt, Drop::kNoNeighbour);
  if (entry.mapped().mac) dataplane_.neighbours.erase(address);
}

std::vector<NeighbourView> Neighbours::views(Time now) const {
  std::vector<NeighbourView> views;
  for (const auto& [address, neighbour] : neighbours_) {
    views.push_back({address, neighbour.mac, neighbour.interface->name, neighbour.is_static,
                     now - neighbour.confirmed_at});
  }
  return views;
}

}  // namespace weir::control
