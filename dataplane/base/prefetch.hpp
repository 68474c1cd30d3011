// Prefetching for ranges of memory.
#pragma once

#include <cstddef>

namespace weir {

// The hardware's prefetcher restarts slowly in each buffer.
inline void prefetch(const void* start, size_t bytes) {
  constexpr size_t kLineBytes = 64;
  for (size_t at = 0; at < bytes; at += kLineBytes) {
    __builtin_prefetch(static_cast<const std::byte*>(start) + at);
  }
}

}  // namespace weir
