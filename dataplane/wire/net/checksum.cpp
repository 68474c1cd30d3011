#include "dataplane/wire/net/checksum.hpp"

namespace weir::wire {
namespace {

using Vector128 = uint32_t __attribute__((vector_size(16)));

// Each vector lane sums whole 32-bit words, wrapping, and separately their upper halves. The sum of
// the lower halves follows from the two, which saves masking. 64 KiB overflows neither sum.
template <typename Vector>
[[gnu::always_inline]] inline uint16_t sum_with(Bytes bytes) {
  constexpr size_t kLanes = sizeof(Vector) / 4;
  const std::byte* at = bytes.data();
  size_t left = bytes.size();

  Vector words{};
  Vector uppers{};
  for (; left >= 4 * sizeof(Vector); at += 4 * sizeof(Vector), left -= 4 * sizeof(Vector)) {
    Vector a;
    Vector b;
    Vector c;
    Vector d;
    std::memcpy(&a, at, sizeof a);
    std::memcpy(&b, at + sizeof a, sizeof b);
    std::memcpy(&c, at + 2 * sizeof a, sizeof c);
    std::memcpy(&d, at + 3 * sizeof a, sizeof d);
    words += (a + b) + (c + d);
    uppers += ((a >> 16) + (b >> 16)) + ((c >> 16) + (d >> 16));
  }
  const Vector halves = words - (uppers << 16) + uppers;

  uint64_t sum = 0;
  for (size_t lane = 0; lane < kLanes; ++lane) sum += halves[lane];
  for (; left >= 4; at += 4, left -= 4) sum += load<uint32_t>(at);
  for (size_t index = 0; index < left; ++index) {
    sum += std::to_integer<uint32_t>(at[index]) << (8 * index);
  }
  return fold(sum);
}

#ifdef __x86_64__
using Vector256 = uint32_t __attribute__((vector_size(32)));

[[gnu::target("avx2")]] uint16_t sum_with_avx2(Bytes bytes) { return sum_with<Vector256>(bytes); }
#endif

}  // namespace

uint16_t sum_bytes(Bytes bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return sum_with_avx2(bytes);
#endif
  return sum_with<Vector128>(bytes);
}

}  // namespace weir::wire
