// A fake NIC's descriptor rings. The caller serialises all calls.
#pragma once

#include <rte_mbuf.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "dataplane/buffer/packet.hpp"

namespace weir::test {

// Every descriptor holds a buffer, which is empty or has a frame.
class RxRing {
 public:
  // False if the pool has too few buffers.
  bool set_up(uint16_t descriptors, rte_mempool& pool) {
    pool_ = &pool;
    while (empty_.size() < descriptors) {
      if (!empty_.emplace_back(rte_pktmbuf_alloc(pool_))) return false;
    }
    return true;
  }

  // False if the frame is missed.
  bool write(wire::Bytes frame) {
    if (empty_.empty() || frame.size() > rte_pktmbuf_tailroom(empty_.front().get())) return false;
    std::memcpy(rte_pktmbuf_append(empty_.front().get(), frame.size()), frame.data(), frame.size());
    filled_.push_back(std::move(empty_.front()));
    empty_.pop_front();
    return true;
  }

  // Like a real driver, it leaves a frame in the ring if it has no buffer to replace it with.
  uint16_t read(std::span<rte_mbuf*> frames) {
    uint16_t count = 0;
    for (; count < frames.size() && !filled_.empty(); filled_.pop_front()) {
      pipeline::Packet fresh(rte_pktmbuf_alloc(pool_));
      if (!fresh) break;
      empty_.push_back(std::move(fresh));
      frames[count++] = filled_.front().release();
    }
    return count;
  }

  size_t waiting() const { return filled_.size(); }

 private:
  rte_mempool* pool_ = nullptr;
  std::deque<pipeline::Packet> empty_;
  std::deque<pipeline::Packet> filled_;
};

class TxRing {
 public:
  void set_up(uint16_t descriptors) { descriptors_ = descriptors; }

  // A frame takes a descriptor for each segment. Like a real driver, this frees the frames that
  // have left only when it is called again.
  uint16_t write(std::span<rte_mbuf*> frames) {
    for (const pipeline::Packet& frame : sent_) in_use_ -= frame->nb_segs;
    sent_.clear();
    uint16_t count = 0;
    for (; count < frames.size() && in_use_ + frames[count]->nb_segs <= descriptors_; ++count) {
      in_use_ += frames[count]->nb_segs;
      waiting_.emplace_back(frames[count]);
    }
    return count;
  }

  std::optional<std::vector<std::byte>> send() {
    if (waiting_.empty()) return std::nullopt;
    std::vector<std::byte> frame;
    for (const rte_mbuf* part = waiting_.front().get(); part != nullptr; part = part->next) {
      const wire::Bytes bytes = pipeline::bytes_of(*part);
      frame.insert(frame.end(), bytes.begin(), bytes.end());
    }
    sent_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
    return frame;
  }

 private:
  uint32_t descriptors_ = 0;
  uint32_t in_use_ = 0;
  std::deque<pipeline::Packet> waiting_;
  std::vector<pipeline::Packet> sent_;
};

}  // namespace weir::test
