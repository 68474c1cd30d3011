// Passes over a caller's buffers, which are larger than the caches.
#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "dataplane/base/prefetch.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir::host {

// Chunks mostly follow each other in the caller's buffer, and the processor's own prefetcher stops
// at the end of each page. A prefetch never faults.
inline void prefetch_next_page(wire::Bytes chunk) {
  constexpr uintptr_t kPage = 4096;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(chunk.data()) + kPage;
  prefetch(reinterpret_cast<const void*>(ahead), std::min(chunk.size(), kPage / 2));
}

// The test for zeros is the first to touch each chunk, and would wait for memory and its page walk.
inline void prefetch_later_chunk(wire::Bytes chunk) {
  constexpr uintptr_t kChunksAhead = 12;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(chunk.data()) + kChunksAhead * chunk.size();
  prefetch_line(reinterpret_cast<const void*>(ahead));
}

// Non-temporal stores neither fetch their lines nor evict others. Arm's cores do the same by
// themselves when they see a long run of stores.
inline void copy_past_caches(std::byte* to, wire::Bytes from) {
#ifdef __x86_64__
  // Ordinary stores at either end would fetch the lines that consecutive chunks share.
  using Word = long long;
  const auto address = reinterpret_cast<uintptr_t>(to);
  if ((address | from.size()) % sizeof(Word) == 0 && !from.empty()) {
    const auto stream_word = [&](size_t at) {
      _mm_stream_si64(reinterpret_cast<Word*>(to + at), wire::load<Word>(&from[at]));
    };
    size_t at = address % sizeof(__m128i);
    if (at != 0) stream_word(0);
#pragma GCC unroll 4
    for (; at + sizeof(__m128i) <= from.size(); at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at])));
    }
    if (at != from.size()) stream_word(at);
    return;
  }
#endif
  std::memcpy(to, from.data(), from.size());
}

// Makes such copies visible to other threads. It is slow, so one serves many copies.
inline void fence_copies_past_caches() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace weir::host
