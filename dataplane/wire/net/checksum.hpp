// The Internet checksum (RFC 1071). Sums are of 16-bit words as they lie in memory, so a result
// is stored as it is, with no byte swap.
#pragma once

#include <cstdint>

#include "dataplane/wire/bytes.hpp"

namespace weir::wire {

// Sums of parts that start at even offsets can simply be added.
constexpr uint16_t fold(uint64_t sum) {
  sum = (sum & 0xffffffff) + (sum >> 32);
  sum = (sum & 0xffff) + (sum >> 16);
  sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(sum + (sum >> 16));
}

// Returns the value for a checksum field that counted as zero in `sum`.
constexpr uint16_t checksum_of(uint64_t sum) { return static_cast<uint16_t>(~fold(sum)); }

// Whether `sum`, which includes the checksum field, is that of undamaged bytes.
constexpr bool is_intact(uint64_t sum) { return fold(sum) == 0xffff; }

// The field's new value after one word changed (RFC 1624).
constexpr uint16_t adjust_checksum(uint16_t checksum, uint16_t old_word, uint16_t new_word) {
  return checksum_of(uint64_t{static_cast<uint16_t>(~checksum)} + static_cast<uint16_t>(~old_word) +
                     new_word);
}

// Returns the folded sum of up to 64 KiB at any alignment, using SIMD.
uint16_t sum_bytes(Bytes bytes);

// The unfolded sum of a header.
template <typename T>
uint64_t sum_words(const T& header) {
  static_assert(sizeof(T) % 4 == 0);
  const Bytes bytes = bytes_of(header);
  uint64_t sum = 0;
  for (size_t at = 0; at < sizeof(T); at += 4) sum += load<uint32_t>(&bytes[at]);
  return sum;
}

}  // namespace weir::wire
