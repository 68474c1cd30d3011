#include "dataplane/buffer/pools.hpp"

#include <rte_errno.h>
#include <sys/mman.h>

#include <algorithm>
#include <stdexcept>

#include "dataplane/base/text.hpp"

namespace weir::pipeline {
namespace {

constexpr size_t kHugepageBytes = size_t{2} << 20;
constexpr uint32_t kReserveBuffers = 256;

uint32_t element_bytes(uint32_t buffer_bytes) {
  return sizeof(rte_mbuf) + kMetadataBytes + RTE_PKTMBUF_HEADROOM + buffer_bytes;
}

// The stride is an odd number of cache lines, so that buffers start in all sets of a cache.
size_t stride_of(uint32_t buffer_bytes) {
  return RTE_ALIGN_CEIL(RTE_PKTMBUF_HEADROOM + buffer_bytes, RTE_CACHE_LINE_SIZE) |
         RTE_CACHE_LINE_SIZE;
}

// Keeps the mbufs apart from their data, so that data pages stay untouched until they are used.
int populate_with_ordinary_memory(rte_mempool& pool, uint32_t buffer_bytes) {
  const size_t mbuf_bytes = size_t{pool.header_size} + pool.elt_size + pool.trailer_size;
  const size_t mbufs_bytes = RTE_ALIGN_CEIL(mbuf_bytes * (pool.size + 1), RTE_CACHE_LINE_SIZE);
  const size_t bytes =
      RTE_ALIGN_CEIL(mbufs_bytes + stride_of(buffer_bytes) * pool.size, kHugepageBytes);
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return -errno;
  madvise(memory, bytes, MADV_HUGEPAGE);
  // A fork would otherwise copy the page tables, and make every later write fault.
  madvise(memory, bytes, MADV_DONTFORK);
  const auto unmap = [](rte_mempool_memhdr* chunk, void*) { munmap(chunk->addr, chunk->len); };
  const int result = rte_mempool_populate_iova(&pool, static_cast<char*>(memory), RTE_BAD_IOVA,
                                               bytes, unmap, nullptr);
  if (result < 0) {
    munmap(memory, bytes);
    return result;
  }

  const auto attach_data = [](rte_mempool* owner, void* data, void* object, unsigned index) {
    rte_pktmbuf_init(owner, nullptr, object, index);
    auto& mbuf = *static_cast<rte_mbuf*>(object);
    mbuf.buf_addr =
        static_cast<std::byte*>(data) + index * stride_of(mbuf.buf_len - RTE_PKTMBUF_HEADROOM);
  };
  rte_mempool_obj_iter(&pool, attach_data, static_cast<std::byte*>(memory) + mbufs_bytes);
  return 0;
}

std::string name_of(const std::string& kind, size_t index) {
  return index == 0 ? kind : fmt::format("{}-{}", kind, index);
}

int populate_from_heap(rte_mempool& pool) {
  const int result = rte_mempool_populate_default(&pool);
  if (result >= 0) rte_mempool_obj_iter(&pool, rte_pktmbuf_init, nullptr);
  return result;
}

}  // namespace

Pool::Pool(const std::string& name, uint32_t buffers, uint32_t buffer_bytes,
           MemoryPlacement placement)
    : pool_(rte_mempool_create_empty(
                name.c_str(), buffers,
                placement.on_heap ? element_bytes(buffer_bytes) : sizeof(rte_mbuf) + kMetadataBytes,
                buffers < kStrandedPerThread ? 0 : kCacheSize, sizeof(rte_pktmbuf_pool_private),
                placement.numa_node, placement.on_heap ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG),
            &rte_mempool_free) {
  const auto fail = [&](int error) {
    throw std::runtime_error(fmt::format("cannot set aside {} MiB for {}: {}",
                                         footprint(buffers, buffer_bytes) >> 20, name,
                                         rte_strerror(error)));
  };
  if (!pool_) fail(rte_errno);
  // Prefer the lock-free stack, which hands out the buffer freed last, while it is still in cache.
  if (rte_mempool_set_ops_byname(get(), "lf_stack", nullptr) != 0 &&
      rte_mempool_set_ops_byname(get(), "ring_mp_mc", nullptr) != 0) {
    throw std::runtime_error(
        "DPDK has no mempool driver: install librte-mempool-stack or librte-mempool-ring");
  }
  rte_pktmbuf_pool_private layout{
      .mbuf_data_room_size = static_cast<uint16_t>(RTE_PKTMBUF_HEADROOM + buffer_bytes),
      .mbuf_priv_size = kMetadataBytes};
  rte_pktmbuf_pool_init(get(), &layout);
  const int result = placement.on_heap ? populate_from_heap(*pool_)
                                       : populate_with_ordinary_memory(*pool_, buffer_bytes);
  if (result < 0) fail(-result);
}

uint64_t Pool::footprint(uint32_t buffers, uint32_t buffer_bytes) {
  return uint64_t{buffers} * rte_mempool_calc_obj_size(element_bytes(buffer_bytes), 0, nullptr);
}

// rte_mempool_avail_count() would also read every thread's cache.
bool is_low(const rte_mempool& pool) {
  return rte_mempool_get_ops(pool.ops_index)->get_count(&pool) < kReserveBuffers;
}

uint64_t Pools::Sizes::footprint() const {
  return Pool::footprint(small, kSmallBytes) + Pool::footprint(frames, kFrameBytes) +
         Pool::footprint(slots, slot_bytes);
}

Pools::Pools(const Sizes& sizes, MemoryPlacement placement, size_t index)
    : small(name_of("small", index), sizes.small, kSmallBytes, placement),
      frames(name_of("frames", index), sizes.frames, kFrameBytes, placement),
      slots(name_of("slots", index), sizes.slots, sizes.slot_bytes, placement) {}

Packet Pools::copy(const rte_mbuf& original) const {
  Packet packet = allocate(original.pkt_len);
  if (!packet) return packet;
  std::byte* to = bytes_of(*packet).data();
  for (const rte_mbuf* segment = &original; segment != nullptr; segment = segment->next) {
    to = std::copy_n(bytes_of(*segment).data(), segment->data_len, to);
  }
  packet->ol_flags = original.ol_flags & ~(RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL);
  packet->tx_offload = original.tx_offload;
  return packet;
}

}  // namespace weir::pipeline
