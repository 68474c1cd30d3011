// Bounded, lock-free rings that pass packets between threads.
#pragma once

#include <rte_ring.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

#include "dataplane/buffer/packet.hpp"

namespace weir::pipeline {

// One receiver's rings, one for each sender. In a shared ring, a descheduled sender would stall the
// others.
class RingSet {
 public:
  // `capacity` is a power of two.
  RingSet(uint16_t senders, uint32_t capacity);
  RingSet(RingSet&&) = default;
  ~RingSet();

  // Drops the packet and returns false if the sender's ring is full.
  bool post(uint16_t sender, Packet packet) {
    if (rte_ring_sp_enqueue(rings_[sender].get(), packet.get()) != 0) return false;
    static_cast<void>(packet.release());  // NOLINT(bugprone-unused-return-value): the ring has it.
    return true;
  }
  uint32_t backlog(uint16_t sender) const { return rte_ring_count(rings_[sender].get()); }
  bool empty() const;

  // Passes on the packets that were queued when the call began, and returns their number.
  template <typename Take>
  uint32_t drain(Take take) {
    uint32_t total = 0;
    for (const Ring& ring : rings_) {
      for (uint32_t left = rte_ring_count(ring.get()); left != 0;) {
        std::array<void*, 32> burst;
        const uint32_t count = rte_ring_sc_dequeue_burst(
            ring.get(), burst.data(), std::min<uint32_t>(left, burst.size()), nullptr);
        for (uint32_t index = 0; index < count; ++index) rte_prefetch0(burst[index]);
        for (uint32_t index = 0; index < count; ++index) {
          take(Packet(static_cast<rte_mbuf*>(burst[index])));
        }
        left -= count;
        total += count;
      }
    }
    return total;
  }

 private:
  using Ring = std::unique_ptr<rte_ring, decltype(&std::free)>;

  std::vector<Ring> rings_;
};

}  // namespace weir::pipeline
