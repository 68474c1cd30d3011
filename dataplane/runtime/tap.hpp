// Copies passing frames for a capture. It has its own pool, so it never causes a drop.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "dataplane/buffer/pools.hpp"
#include "dataplane/buffer/ring_set.hpp"
#include "dataplane/dpdk/cycles.hpp"

namespace weir::pipeline {

class Tap {
 public:
  struct Record {
    Cycles time = 0;
    uint32_t frame_bytes = 0;  // The length before truncation.
    uint16_t port = 0;
    bool is_inbound = false;
  };

  // Keeps `snap_bytes` of each frame of `port`, or of every port.
  Tap(uint16_t cores, std::optional<uint16_t> port, uint32_t snap_bytes);

  // Cores call this. The frame is `head` and then `tail`.
  void record(uint16_t core, uint16_t port, bool is_inbound, wire::Bytes head, wire::Bytes tail);

  // One thread calls this. `take` gets each record with the frame's bytes.
  template <typename Take>
  uint32_t drain(Take take) {
    return copies_.drain([&](Packet copy) {
      const wire::Bytes bytes = bytes_of(*copy);
      take(wire::load<Record>(bytes.data()), bytes.subspan(sizeof(Record)));
    });
  }
  uint64_t missed() const { return missed_.load(std::memory_order_relaxed); }

 private:
  std::optional<uint16_t> port_;
  uint32_t snap_bytes_;
  Pool pool_;
  RingSet copies_;
  std::atomic<uint64_t> missed_{0};
};

}  // namespace weir::pipeline
