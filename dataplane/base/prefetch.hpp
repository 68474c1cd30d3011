// Prefetching for ranges of memory.
#pragma once

#include <cstddef>

namespace weir {

inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  // GCC takes a function that only prefetches for a pure one, and drops the calls to it.
  asm volatile("");
}

// The hardware's prefetcher restarts slowly in each buffer.
inline void prefetch(const void* start, size_t bytes) {
  constexpr size_t kLineBytes = 64;
  for (size_t at = 0; at < bytes; at += kLineBytes) {
    prefetch_line(static_cast<const std::byte*>(start) + at);
  }
}

}  // namespace weir
