// A copy to memory that nobody will read soon.
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "dataplane/wire/bytes.hpp"

namespace weir::host {

// Non-temporal stores neither fetch their lines nor evict others. Arm's cores do the same by
// themselves when they see a long run of stores.
inline void copy_past_caches(std::byte* to, wire::Bytes from) {
#ifdef __SSE2__
  constexpr size_t kLine = 64;
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(to) % kLine, from.size());
  const size_t end = head + (from.size() - head) / kLine * kLine;
  std::memcpy(to, from.data(), head);
#pragma GCC unroll 4
  for (size_t at = head; at < end; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at])));
  }
  std::memcpy(to + end, from.data() + end, from.size() - end);
#else
  std::memcpy(to, from.data(), from.size());
#endif
}

// Makes such copies visible to other threads. It is slow, so one serves many copies.
inline void fence_copies_past_caches() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace weir::host
