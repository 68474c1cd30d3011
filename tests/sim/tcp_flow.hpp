// A bulk TCP flow under CUBIC, as Linux has it, on a path that keeps its order.
#pragma once

#include <cstdint>
#include <deque>

#include "tests/sim/network.hpp"

namespace weir::sim {

// It shares no code with the ranks' window. A packet is its number, and its ACK adds how many have
// come. What a lost packet held goes with a later one, so only that count matters.
class TcpFlow {
 public:
  struct Habits {
    bool uses_ecn = false;  // It takes a mark for a loss.
    double most_window = 1e9;
  };

  TcpFlow(Network& network, Node from, Node to, uint32_t packet_bytes)
      : TcpFlow(network, from, to, packet_bytes, Habits()) {}
  TcpFlow(Network& network, Node from, Node to, uint32_t packet_bytes, Habits habits);

  uint64_t delivered() const { return delivered_; }

 private:
  void on_ack(const Datagram& ack);
  void on_loss();
  void grow(double round_trip_seconds);
  void send();
  void watch();
  Time now() const { return network_.scheduler().now(); }

  Network& network_;
  const uint32_t packet_bytes_;
  const Habits habits_;
  wire::Endpoint sender_;
  wire::Endpoint receiver_;

  std::deque<Time> in_flight_;  // When each was sent.
  uint64_t next_ = 0;
  uint64_t recovery_end_ = 0;
  uint64_t delivered_ = 0;
  uint64_t marked_ = 0;
  uint64_t lost_ = 0;  // As the sender has heard.
  double window_ = 10;
  double peak_ = 0;  // 0 in slow start.
  double reno_ = 0;
  Time peak_at_;
};

}  // namespace weir::sim
