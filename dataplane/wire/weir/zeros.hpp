// Chunks of zeros, which travel as a header with the flag kZeros.
#pragma once

#include <array>
#include <cstring>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/call.hpp"

namespace weir::wire {

// Both take up to kMaxChunkSpan bytes.
inline Bytes zeros(size_t bytes) {
  alignas(64) static constexpr std::array<std::byte, kMaxChunkSpan> kAll{};
  return {kAll.data(), bytes};
}

// It compares bytes, so a negative zero is not one. The first word settles it for dense data.
inline bool is_zeros(Bytes bytes) {
  if (bytes.size() >= sizeof(uint64_t) && load<uint64_t>(bytes.data()) != 0) return false;
  return !bytes.empty() && std::memcmp(bytes.data(), zeros(bytes.size()).data(), bytes.size()) == 0;
}

}  // namespace weir::wire
