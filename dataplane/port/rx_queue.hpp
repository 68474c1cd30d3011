// One RX queue of a DPDK device, and whether its core keeps up with it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/aggregate/backlog.hpp"
#include "dataplane/port/port.hpp"

namespace weir::pipeline {

// Only the queue's core uses it.
class alignas(128) RxQueue {
 public:
  // The device must have started. A queue that cannot overflow is never backlogged.
  RxQueue(uint16_t device, uint16_t queue, uint16_t descriptors, bool can_overflow);
  RxQueue(RxQueue&&) = default;
  ~RxQueue();

  // Returns the next burst. The caller owns its frames, and the span lasts until the next call.
  std::span<rte_mbuf* const> receive();
  // Whether that burst counts as marked.
  bool is_backlogged() const { return is_backlogged_; }

 private:
  struct Burst {
    std::array<rte_mbuf*, kRxBurst> frames;
    uint16_t count = 0;
  };

  Burst& at(uint32_t index) { return bursts_[index & (bursts_.size() - 1)]; }
  uint32_t count_in_device(bool was_full);

  uint16_t device_;
  uint16_t queue_;
  bool device_counts_;
  bool is_backlogged_ = false;
  aggregate::Backlog backlog_;
  // Bursts that have left the device. Some drivers cannot count a ring's frames (virtio, ENA), and
  // we then read up to half the ring ahead, to see how many wait. Otherwise this holds one burst.
  std::vector<Burst> bursts_;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  uint32_t read_ahead_ = 0;  // Frames.
  uint32_t full_bursts_ = 0;
  uint32_t in_device_ = 0;
};

}  // namespace weir::pipeline
