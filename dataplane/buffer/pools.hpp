// A switch's packet and slot memory on one NUMA node, fixed when it starts.
#pragma once

#include <cstdint>
#include <string>

#include "dataplane/buffer/packet.hpp"

namespace weir::pipeline {

struct MemoryPlacement {
  // Devices can reach only DPDK's heap. Without hugepages that heap has small pages, so a pool that
  // no device needs is mapped separately, with transparent hugepages.
  bool on_heap = true;
  int numa_node = SOCKET_ID_ANY;
};

class Pool {
 public:
  static constexpr uint32_t kCacheSize = 128;
  // The most that one thread's cache can keep from the others.
  static constexpr uint32_t kStrandedPerThread = 2 * kCacheSize;

  Pool(const std::string& name, uint32_t buffers, uint32_t buffer_bytes, MemoryPlacement placement);

  static uint64_t footprint(uint32_t buffers, uint32_t buffer_bytes);

  rte_mempool* get() const { return pool_.get(); }
  // Returns null if the pool is empty.
  Packet allocate(size_t bytes) const {
    Packet packet(rte_pktmbuf_alloc(get()));
    if (packet) packet->pkt_len = packet->data_len = static_cast<uint16_t>(bytes);
    return packet;
  }

 private:
  std::unique_ptr<rte_mempool, decltype(&rte_mempool_free)> pool_;
};

// Returns whether only the buffers reserved for receiving are left. Queues must then stop growing.
bool is_low(const rte_mempool& pool);

class Pools {
 public:
  static constexpr uint32_t kSmallBytes = 384;
  static constexpr uint32_t kFrameBytes = 10240;
  // A shorter payload is cheaper to copy than to share.
  static constexpr uint32_t kShareFromBytes = kSmallBytes / 2;

  struct Sizes {
    uint32_t small = 0;
    uint32_t frames = 0;
    uint32_t slots = 0;
    uint32_t slot_bytes = 0;

    uint64_t footprint() const;
  };

  // `index` counts the switch's nodes, and keeps the names of their pools apart.
  Pools(const Sizes& sizes, MemoryPlacement placement, size_t index = 0);

  // Returns one segment, or null if the pool is empty or `bytes` exceeds kFrameBytes.
  Packet allocate(size_t bytes) const {
    if (bytes > kFrameBytes) return nullptr;
    return (bytes <= kSmallBytes ? small : frames).allocate(bytes);
  }
  Packet copy(wire::Bytes bytes) const {
    Packet packet = allocate(bytes.size());
    if (packet) std::copy(bytes.begin(), bytes.end(), bytes_of(*packet).data());
    return packet;
  }
  // The copy has one segment, and no metadata.
  Packet copy(const rte_mbuf& original) const;

  const Pool small;  // Headers, short frames and messages.
  const Pool frames;
  const Pool slots;  // The blocks of SlotAllocator.
};

}  // namespace weir::pipeline
