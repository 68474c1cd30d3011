#include "dataplane/buffer/ring_set.hpp"

#include <algorithm>
#include <new>

namespace weir::pipeline {

RingSet::RingSet(uint16_t senders, uint32_t capacity) {
  const auto bytes = static_cast<size_t>(rte_ring_get_memsize(capacity));
  for (uint16_t sender = 0; sender < senders; ++sender) {
    Ring ring(static_cast<rte_ring*>(std::aligned_alloc(RTE_CACHE_LINE_SIZE, bytes)), &std::free);
    if (!ring) throw std::bad_alloc();
    rte_ring_init(ring.get(), "rings", capacity, RING_F_SP_ENQ | RING_F_SC_DEQ);
    rings_.push_back(std::move(ring));
  }
}

RingSet::~RingSet() {
  drain([](Packet) {});
}

bool RingSet::empty() const {
  return std::ranges::all_of(rings_,
                             [](const Ring& ring) { return rte_ring_empty(ring.get()) != 0; });
}

}  // namespace weir::pipeline
