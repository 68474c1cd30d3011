// The shared memory of one memif connection: the client's regions, and a ring each way.
#pragma once

#include <rte_common.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "dataplane/base/system_call.hpp"
#include "dataplane/wire/memif.hpp"

namespace weir::memif {

struct Ring {
  using Header = RingHeader<RTE_CACHE_LINE_SIZE>;

  Header* header = nullptr;
  uint16_t mask = 0;
  Descriptor signal;
  // Our private copy of the tail. The client could overwrite the shared one.
  alignas(RTE_CACHE_LINE_SIZE) uint16_t tail = 0;
  // The client's head as last read, in the outbound ring.
  uint16_t room_end = 0;

  Buffer& buffer(uint16_t position) const {
    return reinterpret_cast<Buffer*>(header + 1)[position & mask];
  }
  // Returns how many buffers the server may use.
  uint16_t available() const {
    const auto count = static_cast<uint16_t>(header->head.load(std::memory_order_acquire) - tail);
    return count <= mask + 1 ? count : 0;
  }
};

// Nothing that the client writes is trusted: every buffer is checked against its region.
class Link {
 public:
  static constexpr uint16_t kMaxRegions = 256;
  static constexpr uint8_t kMaxRingLog2 = 14;

  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  // These throw std::runtime_error, whose text is sent to the client.
  void add_region(uint16_t index, const Descriptor& file, uint64_t bytes);
  void add_ring(bool to_server, uint16_t region, uint32_t offset, uint8_t size_log2,
                Descriptor signal);
  void check_complete() const;

  // Returns null unless the range lies within the region.
  std::byte* locate(uint16_t region, uint32_t offset, uint64_t bytes) const {
    if (region >= regions_.size() || offset + bytes > regions_[region].bytes) return nullptr;
    return regions_[region].start + offset;
  }

  Ring inbound;
  Ring outbound;

 private:
  struct Region {
    std::byte* start = nullptr;
    uint64_t bytes = 0;
  };

  std::vector<Region> regions_;
};

}  // namespace weir::memif
