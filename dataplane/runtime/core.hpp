// One core's outputs: its TX queues, and its rings to other threads.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "dataplane/egress/reporter.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::pipeline {

class Core {
 public:
  // A core is far behind another while more than this many of the other's packets wait for it.
  static constexpr uint32_t kFarBehind = 256;

  Core(Dataplane& shared, uint16_t number);

  Dataplane& dataplane;
  const uint16_t id;
  const Pools& pools;  // Of its NUMA node.
  SlotAllocator& slots;
  ThreadCounters& counters;
  Cycles now = 0;                   // When the round began.
  Tap* tap = nullptr;               // Valid for the round.
  uint16_t arrival_port = kNoPort;  // The port whose burst is being processed.
  Reporter reporter;

  void begin_round();
  void count(uint16_t port, Drop drop) { counters.ports[port].count(drop); }
  bool is_int_sink(uint16_t port) const { return tx_queues_[port].queue.is_int_sink(); }

  // The frame must fit the port's MTU, not counting INT that a sink will remove.
  void transmit(uint16_t port, Packet frame) {
    set_arrival(*frame, arrival_port, now);
    if (tx_queues_[port].core == id) [[likely]] {
      enqueue(port, std::move(frame));
    } else {
      hand_off(port, std::move(frame));
    }
  }
  // Returns room to write a frame straight into the port, or null if it has to be queued.
  std::byte* reserve(uint16_t port, uint32_t bytes) {
    TxQueue& tx = tx_queues_[port];
    std::byte* const room = tx.core == id && tap == nullptr ? tx.queue.reserve(bytes) : nullptr;
    if (room != nullptr) await_flush(port);
    return room;
  }
  // Returns the port's queue if this core sends on it and no capture runs, or else null. The next
  // flush() includes it.
  EgressQueue* own_queue(uint16_t port) {
    if (tx_queues_[port].core != id || tap != nullptr) return nullptr;
    await_flush(port);
    return &tx_queues_[port].queue;
  }
  // Copies a lent frame straight into the port when INT is on. Returns false if it has to be
  // queued.
  bool pass_with_int(uint16_t port, wire::Bytes frame) {
    TxQueue& tx = tx_queues_[port];
    if (tx.core != id || tap != nullptr || !tx.queue.pass_with_int(frame, arrival_port, now))
      return false;
    await_flush(port);
    return true;
  }
  // Stamps a frame in reserved room. Its headers must already be written.
  void stamp(uint16_t port, std::span<std::byte> frame) {
    tx_queues_[port].queue.stamp(frame, now);
  }
  // Returns the stamp for a frame that does not queue, if it gets one.
  const wire::Telemetry* unqueued_stamp(uint16_t port) {
    return tx_queues_[port].queue.unqueued_stamp(now);
  }
  // Queues a frame on this core, such as one that another core handed off.
  void enqueue(uint16_t port, Packet frame) {
    const rte_mbuf* const queued = tx_queues_[port].queue.push(std::move(frame), now);
    await_flush(port);
    if (tap != nullptr && queued != nullptr) record(port, *queued);
  }
  // Returns how many frames left.
  uint32_t flush();
  // Returns when flush() can next send something.
  Cycles deadline() const;

  // A null packet counts as a `no_buffer` drop. Drops are counted on the metadata's port.
  void steer(const Metadata& metadata, Packet packet);  // To the core of the metadata's lane.
  void post_to_control(const Metadata& metadata, Packet packet);
  void ring_doorbells();
  // These take and return a bit for each core. The first returns the cores that this one has posted
  // to since the last call, and the second those of `cores` that are far behind with its packets.
  uint64_t take_posted_to() { return std::exchange(posted_to_, 0); }
  uint64_t far_behind(uint64_t cores) const;

 private:
  struct TxQueue {
    EgressQueue queue;
    uint16_t core = 0;  // The core that sends this core's frames for the port.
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
  void post_to_core(uint16_t core, RingSet& rings, const Metadata& metadata, Packet packet);
  bool attach(const Metadata& metadata, const Packet& packet);

  std::vector<TxQueue> tx_queues_;  // By port.
  std::vector<uint16_t> waiting_;   // The ports whose queues hold frames.
  uint32_t queues_version_ = 0;
  uint64_t cores_to_wake_ = 0;
  uint64_t posted_to_ = 0;
  bool wake_control_ = false;
};

}  // namespace weir::pipeline
