// One core's means of getting rid of a packet: its egress queues and its mail to other threads.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/egress/reporter.hpp"
#include "dataplane/runtime/dataplane.hpp"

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
  bool is_int_sink(uint16_t port) const { return tx_queues_[port].queue.is_int_sink(); }

  // The frame fits the port's MTU, or will once a sink has taken its INT out.
  void transmit(uint16_t port, Packet frame) {
    set_arrival(*frame, arrival_port, now);
    if (tx_queues_[port].core == id) [[likely]] {
      enqueue(port, std::move(frame));
    } else {
      hand_off(port, std::move(frame));
    }
  }
  // Room to write such a frame straight into the port, or null if it has to be queued.
  std::byte* reserve(uint16_t port, uint32_t bytes) {
    TxQueue& tx = tx_queues_[port];
    std::byte* const room = tx.core == id && tap == nullptr ? tx.queue.reserve(bytes) : nullptr;
    if (room != nullptr) await_flush(port);
    return room;
  }
  // The same where INT is on, for a frame that is only lent. False if it has to be queued.
  bool pass_with_int(uint16_t port, wire::Bytes frame) {
    TxQueue& tx = tx_queues_[port];
    if (tx.core != id || tap != nullptr || !tx.queue.pass_with_int(frame, arrival_port, now))
      return false;
    await_flush(port);
    return true;
  }
  // Once the headers are in that room.
  void stamp(uint16_t port, std::span<std::byte> frame) {
    tx_queues_[port].queue.stamp(frame, now);
  }
  // Like transmit(), for a frame that another core passed to this one.
  void enqueue(uint16_t port, Packet frame) {
    const rte_mbuf* const queued = tx_queues_[port].queue.push(std::move(frame), now);
    await_flush(port);
    if (tap != nullptr && queued != nullptr) record(port, *queued);
  }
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
  struct TxQueue {
    EgressQueue queue;
    uint16_t core = 0;  // Which sends this core's frames for the port.
    bool is_waiting = false;
  };

  void await_flush(uint16_t port) {
    if (tx_queues_[port].is_waiting) return;
    tx_queues_[port].is_waiting = true;
    waiting_.push_back(port);
  }
  std::unique_ptr<Monitor> make_monitor(const Port& port);
  void hand_off(uint16_t port, Packet frame);
  void record(uint16_t port, const rte_mbuf& frame);
  void configure_queues();
  bool attach(const Note& note, const Packet& packet);

  std::vector<TxQueue> tx_queues_;  // By port.
  std::vector<uint16_t> waiting_;   // The ports whose queues hold frames.
  uint32_t queues_version_ = 0;
  uint64_t cores_to_wake_ = 0;
  bool wake_control_ = false;
};

}  // namespace weir::pipeline
