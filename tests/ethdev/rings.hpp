// A fake NIC's descriptor rings. The caller serialises all calls.
#pragma once

#include <rte_mbuf.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "dataplane/buffer/packet.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::test {

// Every descriptor holds a buffer, which is empty or has a frame.
class RxRing {
 public:
  // False if the pool has too few buffers.
  bool set_up(uint16_t descriptors, rte_mempool& pool, uint16_t buffer_unit) {
    pool_ = &pool;
    const size_t room = rte_pktmbuf_data_room_size(pool_) - RTE_PKTMBUF_HEADROOM;
    buffer_bytes_ = buffer_unit == 0 ? std::bit_floor(room) : room - room % buffer_unit;
    while (empty_.size() < descriptors) {
      if (!empty_.emplace_back(rte_pktmbuf_alloc(pool_))) return false;
    }
    return true;
  }

  // False if the frame is missed.
  bool write(wire::Bytes frame, uint64_t flags) {
    if (empty_.size() * buffer_bytes_ < frame.size()) return false;
    pipeline::Packet head;
    while (!frame.empty()) {
      pipeline::Packet segment = std::move(empty_.front());
      empty_.pop_front();
      const size_t bytes = std::min(frame.size(), buffer_bytes_);
      std::memcpy(rte_pktmbuf_append(segment.get(), bytes), frame.data(), bytes);
      frame = frame.subspan(bytes);
      if (head) {
        rte_pktmbuf_chain(head.get(), segment.release());
      } else {
        head = std::move(segment);
      }
    }
    head->ol_flags = flags;
    filled_.push_back(std::move(head));
    return true;
  }

  // Like a real driver, it leaves a frame in the ring if it has no buffers to replace it with.
  uint16_t read(std::span<rte_mbuf*> frames) {
    uint16_t count = 0;
    for (; count < frames.size() && !filled_.empty(); filled_.pop_front()) {
      std::vector<rte_mbuf*> fresh(filled_.front()->nb_segs);
      if (rte_pktmbuf_alloc_bulk(pool_, fresh.data(), fresh.size()) != 0) break;
      for (rte_mbuf* const buffer : fresh) empty_.emplace_back(buffer);
      frames[count++] = filled_.front().release();
    }
    return count;
  }

  size_t waiting() const { return filled_.size(); }

 private:
  rte_mempool* pool_ = nullptr;
  size_t buffer_bytes_ = 0;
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
    if (const rte_mbuf& head = *waiting_.front(); (head.ol_flags & RTE_MBUF_F_TX_UDP_CKSUM) != 0) {
      // Hardware adds up the datagram as it is, so the field must hold the pseudo-header's sum.
      const std::span udp = std::span(frame).subspan(head.l2_len + head.l3_len);
      const uint16_t checksum = wire::checksum_of(wire::sum_bytes(udp));
      wire::store<uint16_t>(&udp[offsetof(wire::UdpHeader, checksum)],
                            checksum == 0 ? 0xffff : checksum);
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
