// Checks each frame that arrives, and decides whose it is: a lane's, the bridge's, a route's or
// the control plane's.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "dataplane/pipeline/forwarder.hpp"
#include "dataplane/pipeline/lane.hpp"

namespace weir::pipeline {

class Ingress final : public Receiver {
 public:
  Ingress(Core& core, Lane& lane, Forwarder& forwarder)
      : core_(core), dataplane_(core.dataplane), lane_(lane), forwarder_(forwarder) {}

  void receive(uint16_t port, std::span<Frame> frames) override;
  void receive(const Datagram& datagram) override;

 private:
  struct Arrival {
    const Port& port;
    Frame& frame;
    const wire::Link& link;
    uint16_t vlan = 0;  // 0 off the bridge.
  };

  std::optional<wire::Link> admit(const Port& port, Frame& frame);
  void receive_off_bridge(const Port& port, std::span<Frame> frames);
  void receive_on_bridge(const Port& port, std::span<Frame> frames);
  void learn(const Arrival& arrival, forward::MacTable::Station source);
  void bridge(const Arrival& arrival, forward::MacTable::Station destination);
  void receive_own(const Arrival& arrival);
  void receive_ipv4(const Arrival& arrival);
  void receive_udp(const Arrival& arrival, const wire::Ipv4Packet& packet);
  bool has_good_checksum(const Arrival& arrival, const wire::Ipv4Packet& packet);
  void finish_checksum(const Arrival& arrival);
  void steer(const Datagram& datagram, Packet holder);
  void punt(const Arrival& arrival, Packet frame);
  void drop(const Arrival& arrival, Drop reason) { core_.count(arrival.port.id(), reason); }

  Core& core_;
  Dataplane& dataplane_;
  Lane& lane_;
  Forwarder& forwarder_;
};

}  // namespace weir::pipeline
