#include "dataplane/buffer/ring_set.hpp"

#include <algorithm>
#include <new>

namespace weir::pipeline {

void GatedDoorbell::ring() {
  // This pairs with the fence in arm(): either the sleeper sees the work, or we see it armed.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (is_armed_.load(std::memory_order_relaxed) && is_armed_.exchange(false)) doorbell_.ring();
}

int GatedDoorbell::arm() {
  is_armed_.store(true, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return doorbell_.descriptor();
}

void GatedDoorbell::disarm(bool was_readable) {
  is_armed_.store(false, std::memory_order_relaxed);
  if (was_readable) doorbell_.silence();
}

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
  return std::all_of(rings_.begin(), rings_.end(),
                     [](const Ring& ring) { return rte_ring_empty(ring.get()) != 0; });
}

}  // namespace weir::pipeline
