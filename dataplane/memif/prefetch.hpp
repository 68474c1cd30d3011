// Takes a cache line from another core before a store has to wait for it.
#pragma once

namespace weir::memif {

// __builtin_prefetch emits a read prefetch on x86 unless the whole build targets a recent
// processor.
inline void prefetch_to_write(const void* address) {
#ifdef __x86_64__
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace weir::memif
