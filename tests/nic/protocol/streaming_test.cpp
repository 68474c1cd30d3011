#include "nic/protocol/call/streaming.hpp"

#include <gtest/gtest.h>

#include <array>

namespace weir::host {
namespace {

TEST(Streaming, CopiesJustItsBytesAtEveryAlignment) {
  using Buffer = std::array<std::byte, 384>;
  Buffer source{};
  for (size_t at = 0; at < source.size(); ++at) source[at] = static_cast<std::byte>(at % 251 + 1);
  for (size_t offset = 0; offset < 64; ++offset) {
    for (size_t size = 0; size <= 260; ++size) {
      alignas(64) Buffer copied{};
      Buffer expected{};
      copy_past_caches(&copied[offset], wire::Bytes(source).subspan(3, size));
      std::copy_n(&source[3], size, &expected[offset]);
      ASSERT_EQ(copied, expected) << size << " bytes at " << offset;
    }
  }
}

}  // namespace
}  // namespace weir::host
