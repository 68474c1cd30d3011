// Runs: packets for consecutive chunks of one call on one lane. Only the first header of a run
// needs the codec. These work on encoded chunk headers of the newest version.
#pragma once

#include <cstdint>
#include <cstring>

#include "dataplane/wire/weir/header.hpp"

namespace weir::wire {

inline constexpr size_t kSequenceOffset = 20;
inline constexpr size_t kFlagsOffset = 24;
inline constexpr size_t kLeftOutOffset = 35;
inline constexpr size_t kChunkOffset = 48;

inline uint8_t left_out_of(const std::byte* header) {
  return load<uint8_t>(header + kLeftOutOffset);
}

// Whether the packet `other` begins `distance` chunks after the one that `first` names. The fields
// after the chunk's number may differ, since they say nothing about the payload.
inline bool continues_run(const std::byte* first, const std::byte* other, uint32_t distance) {
  const auto difference = [&]<typename Word>(size_t at, Word step) -> uint64_t {
    return static_cast<Word>(load<Word>(first + at) + step) ^ load<Word>(other + at);
  };
  constexpr uint64_t kSame = 0;
  constexpr uint64_t kLeftOut = uint64_t{UINT8_MAX} << 8 * (kLeftOutOffset - 32);
  distance += left_out_of(other);
  return (difference(0, kSame) | difference(8, kSame) | difference(16, uint32_t{0}) |
          difference(kSequenceOffset, distance) | difference(24, kSame) |
          (difference(32, kSame) & ~kLeftOut) | difference(40, kSame) |
          difference(kChunkOffset, distance)) == 0;
}

// Writes the header that names the chunk `distance` after the one that `first` names.
inline void encode_in_run(const std::byte* first, uint32_t distance, std::byte* to,
                          uint8_t left_out = 0) {
  std::memcpy(to, first, kHeaderBytes);
  store(to + kSequenceOffset, load<uint32_t>(first + kSequenceOffset) + distance);
  store(to + kLeftOutOffset, left_out);
  store(to + kChunkOffset, load<uint32_t>(first + kChunkOffset) + distance);
}

inline void add_flags(std::byte* header, Flags flags) {
  store(header + kFlagsOffset, static_cast<Flags>(load<Flags>(header + kFlagsOffset) | flags));
}

}  // namespace weir::wire
