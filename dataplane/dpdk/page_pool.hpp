// The buffers that DPDK's af_xdp driver needs.
#pragma once

#include <rte_mempool.h>

#include <cstdint>
#include <memory>
#include <string>

namespace weir::dpdk {

using OwnedPool = std::unique_ptr<rte_mempool, decltype(&rte_mempool_free)>;

// The driver gives the kernel the pool as one region, and the size of an object as that of a
// buffer, which may not exceed a page. So each mbuf here fills one page. Throws std::runtime_error.
OwnedPool make_page_pool(const std::string& name, uint32_t buffers);

// The longest frame that the kernel can put in such a buffer.
uint32_t page_pool_frame_bytes();

}  // namespace weir::dpdk
