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

  // Passes on the packets that were queued when the call began, and returns their number. It calls
  // take(sender, burst), which owns the burst's packets.
  template <typename Take>
  uint32_t drain_bursts(Take take) {
    uint32_t total = 0;
    for (size_t sender = 0; sender < rings_.size(); ++sender) {
      rte_ring* const ring = rings_[sender].get();
      for (uint32_t left = rte_ring_count(ring); left != 0;) {
        std::array<rte_mbuf*, 32> burst;
        const uint32_t count =
            rte_ring_sc_dequeue_burst(ring, reinterpret_cast<void**>(burst.data()),
                                      std::min<uint32_t>(left, burst.size()), nullptr);
        for (uint32_t index = 0; index < count; ++index) rte_prefetch0(burst[index]);
        take(static_cast<uint16_t>(sender), std::span(burst).first(count));
        left -= count;
        total += count;
      }
    }
    return total;
  }
  // The same, but calls take(packet).
  template <typename Take>
  uint32_t drain(Take take) {
    return drain_bursts([&](uint16_t /*sender*/, std::span<rte_mbuf*> burst) {
      for (rte_mbuf* const packet : burst) take(Packet(packet));
    });
  }

 private:
  using Ring = std::unique_ptr<rte_ring, decltype(&std::free)>;

  std::vector<Ring> rings_;
};

}  // namespace weir::pipeline
