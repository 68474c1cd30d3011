#include "dataplane/dpdk/page_pool.hpp"

#include <rte_errno.h>
#include <rte_mbuf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <stdexcept>

namespace weir::dpdk {
namespace {

constexpr uint32_t kXdpHeadroom = 256;  // Linux keeps this much before each frame.
constexpr unsigned kPagePoolFlags = RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_IOVA_CONTIG;

// With 64 KiB pages, an mbuf's 16-bit length still holds what is left of one.
uint32_t object_bytes() {
  rte_mempool_objsz sizes{};
  rte_mempool_calc_obj_size(RTE_CACHE_LINE_SIZE, kPagePoolFlags, &sizes);
  return static_cast<uint32_t>(getpagesize()) - sizes.header_size - sizes.trailer_size;
}

}  // namespace

OwnedPool make_page_pool(const std::string& name, uint32_t buffers) {
  constexpr unsigned kCached = 256;
  const auto fail = [](int error) {
    throw std::runtime_error(std::string("cannot set aside buffers: ") + rte_strerror(error));
  };
  OwnedPool pool(
      rte_mempool_create_empty(name.c_str(), buffers, object_bytes(), kCached,
                               sizeof(rte_pktmbuf_pool_private), SOCKET_ID_ANY, kPagePoolFlags),
      &rte_mempool_free);
  if (!pool) fail(rte_errno);
  rte_pktmbuf_pool_init(pool.get(), nullptr);

  const size_t bytes = size_t{buffers} * static_cast<size_t>(getpagesize());
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail(errno);
  madvise(memory, bytes, MADV_DONTFORK);
  const auto unmap = [](rte_mempool_memhdr* chunk, void*) { munmap(chunk->addr, chunk->len); };
  const int result = rte_mempool_populate_iova(pool.get(), static_cast<char*>(memory), RTE_BAD_IOVA,
                                               bytes, unmap, nullptr);
  if (result < 0) {
    munmap(memory, bytes);
    fail(-result);
  }
  rte_mempool_obj_iter(pool.get(), rte_pktmbuf_init, nullptr);
  return pool;
}

uint32_t page_pool_frame_bytes() {
  return object_bytes() - sizeof(rte_mbuf) - RTE_PKTMBUF_HEADROOM - kXdpHeadroom;
}

}  // namespace weir::dpdk
