// One core's means of getting rid of a packet: its egress queues and its mail to other threads.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/pipeline/dataplane.hpp"
#include "dataplane/pipeline/reporter.hpp"

namespace weir::pipeline {

class Core {
 public:
  Core(Dataplane& shared, uint16_t number);

  Dataplane& dataplane;
  const uint16_t id;
  ThreadCounters& counters;
  Cycles now = 0;                   // When the round began.
  Tap* tap = nullptr;               // Valid for the round.
  uint16_t arrival_port = kNoPort;  // Of the frames in hand.
  Reporter reporter;

  void begin_round();
  void count(uint16_t port, Drop drop) { counters.ports[port].count(drop); }
  // Counts and reports a frame that cannot leave by the port.
  void drop(const rte_mbuf& frame, uint16_t port, Drop reason);
  bool is_int_sink(uint16_t port) const { return outlets_[port].queue.is_int_sink(); }

  // The frame fits the port's MTU, or will once a sink has taken its INT out.
  void transmit(uint16_t port, Packet frame);
  // Like transmit(), for a frame that another core passed to this one.
  void enqueue(uint16_t port, Packet frame);
  // Returns how many frames left.
  uint32_t flush();
  // When flush() can next do something.
  Cycles deadline() const;

  // These take an empty packet for want of a buffer, and count what they drop on the note's port.
  void post_to_core(uint16_t core, const Note& note, Packet packet);
  void post_to_control(const Note& note, Packet packet);
  void ring_doorbells();
  // Whether another core is so far behind that packets had better stay in their ports.
  bool is_held_back() const;

 private:
  struct Outlet {
    EgressQueue queue;
    uint16_t core = 0;  // Which sends this core's frames for the port.
    bool is_waiting = false;
  };

  void configure_queues();
  bool attach(const Note& note, const Packet& packet);

  std::vector<Outlet> outlets_;    // By port.
  std::vector<uint16_t> waiting_;  // The ports whose queues hold frames.
  uint32_t queues_version_ = 0;
  uint64_t cores_to_wake_ = 0;
  bool wake_control_ = false;
};

}  // namespace weir::pipeline
