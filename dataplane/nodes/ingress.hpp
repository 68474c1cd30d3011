// Validates each received frame, and dispatches it to aggregation, the bridge, the router or the
// control plane.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "dataplane/forward/mac_cache.hpp"
#include "dataplane/nodes/aggregator.hpp"
#include "dataplane/nodes/forwarder.hpp"

namespace weir::pipeline {

class Ingress final : public Receiver {
 public:
  Ingress(Core& core, Aggregator& aggregator, Forwarder& forwarder)
      : core_(core),
        dataplane_(core.dataplane),
        aggregator_(aggregator),
        forwarder_(forwarder),
        macs_(dataplane_.macs) {}

  void receive(uint16_t port, std::span<Frame> frames, bool is_backlogged) override;
  void receive(const Datagram& train, size_t segment_bytes, bool is_backlogged) override;

 private:
  struct Arrival {
    const Port& port;
    Frame& frame;
    wire::Framing link;
    uint16_t vlan = 0;  // 0 off the bridge.
  };

  bool admit(const Port& port, wire::Bytes frame, wire::Framing link);
  bool admit_unusual(const Port& port, wire::Bytes frame, wire::Framing link);
  void receive_off_bridge(const Port& port, std::span<Frame> frames);
  void receive_on_bridge(const Port& port, std::span<Frame> frames);
  void learn(uint16_t port, uint64_t source_key, bool is_known);
  void bridge(const Arrival& arrival, forward::MacTable::FdbEntry destination);
  void receive_run(const Arrival& first, std::span<Frame> followers);
  void deliver(const Datagram& datagram);
  void receive_own(const Arrival& arrival);
  void receive_ipv4(const Arrival& arrival);
  bool receive_refusal(uint16_t port, const wire::Ipv4Packet& packet);
  void receive_udp(const Arrival& arrival, const wire::Ipv4Packet& packet);
  void receive_other_udp(const Arrival& arrival, const wire::Ipv4Packet& packet,
                         const wire::UdpHeader& udp);
  void receive_without_int(const Arrival& arrival);
  void to_lane(const Arrival& arrival, const wire::Ipv4Packet& packet, const wire::UdpHeader& udp,
               uint16_t lane, wire::Bytes bytes, bool is_roce);
  bool has_good_checksum(const Arrival& arrival, const wire::Ipv4Packet& packet);
  void finish_checksum(const Arrival& arrival);
  void record(const Datagram& datagram);
  void steer(const Datagram& datagram, Packet holder);
  void punt(const Arrival& arrival, Packet frame);
  void drop(const Arrival& arrival, Drop reason) { core_.count(arrival.port.id(), reason); }

  Core& core_;
  Dataplane& dataplane_;
  Aggregator& aggregator_;
  Forwarder& forwarder_;
  forward::MacCache macs_;
  // The burst's RoCE packets for this core, which go on together, and then the current datagram.
  std::array<Datagram, kRxBurst> roce_;
  size_t roce_count_ = 0;
  const Datagram* delivered_ =
      nullptr;                  // Set when a frame's UDP datagram goes to this core's lane.
  bool is_backlogged_ = false;  // Of the current burst.
};

}  // namespace weir::pipeline
