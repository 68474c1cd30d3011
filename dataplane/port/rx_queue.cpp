#include "dataplane/port/rx_queue.hpp"

#include <rte_ethdev.h>

#include <algorithm>
#include <bit>

namespace weir::pipeline {

RxQueue::RxQueue(uint16_t device, uint16_t queue, uint16_t descriptors, bool can_overflow)
    : device_(device),
      queue_(queue),
      device_counts_(can_overflow && rte_eth_rx_queue_count(device, queue) >= 0),
      backlog_(descriptors),
      bursts_(can_overflow && !device_counts_
                  ? std::bit_ceil(std::max(descriptors / 2 / kRxBurst, 1U))
                  : 1) {}

RxQueue::~RxQueue() {
  if (bursts_.empty()) return;
  for (; begin_ != end_; ++begin_)
    rte_pktmbuf_free_bulk(at(begin_).frames.data(), at(begin_).count);
}

std::span<rte_mbuf* const> RxQueue::receive() {
  bool is_full = true;
  while (is_full && end_ - begin_ != bursts_.size()) {
    Burst& burst = at(end_);
    burst.count = rte_eth_rx_burst(device_, queue_, burst.frames.data(), kRxBurst);
    if (burst.count != 0) ++end_;
    read_ahead_ += burst.count;
    is_full = burst.count == kRxBurst;
  }
  std::span<rte_mbuf* const> frames;
  if (begin_ != end_) {
    const Burst& first = at(begin_++);
    frames = {first.frames.data(), first.count};
    read_ahead_ -= first.count;
  }
  is_backlogged_ =
      backlog_.marks(frames.size(), device_counts_ ? count_in_device(is_full) : read_ahead_);
  return frames;
}

// A driver counts by walking its descriptors, so ask it only after some of the full bursts.
uint32_t RxQueue::count_in_device(bool was_full) {
  constexpr uint32_t kBurstsPerCount = 4;
  if (!was_full) {
    full_bursts_ = in_device_ = 0;
  } else if (full_bursts_++ % kBurstsPerCount == 0) {
    in_device_ = std::max(rte_eth_rx_queue_count(device_, queue_), 0);
  }
  return in_device_;
}

}  // namespace weir::pipeline
