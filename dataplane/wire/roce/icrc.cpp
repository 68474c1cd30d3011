#include "dataplane/wire/roce/icrc.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_acle.h>
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace weir::wire {
namespace {

// Polynomials are bit-reversed, as the register is: the top bit is x^0.
constexpr uint32_t kPolynomial = 0xedb88320;
constexpr uint32_t kOne = 0x80000000;

constexpr uint32_t times_x(uint32_t value, uint32_t times) {
  for (; times != 0; --times) value = value >> 1 ^ (-(value & 1) & kPolynomial);
  return value;
}

constexpr uint32_t over_x(uint32_t value, uint32_t times) {
  for (; times != 0; --times)
    value = (value & kOne) != 0 ? (value ^ kPolynomial) << 1 | 1 : value << 1;
  return value;
}

// What skipping each number of 32-bit words multiplies by.
constexpr auto kSkips = [] {
  std::array<uint32_t, (kMaxCrcSkip - kMinCrcSkip) / 4 + 1> powers{over_x(kOne, -8 * kMinCrcSkip)};
  for (size_t words = 1; words < powers.size(); ++words) {
    powers[words] = times_x(powers[words - 1], 32);
  }
  return powers;
}();

int64_t factor_to_skip(int32_t zeros) { return int64_t{kSkips[(zeros - kMinCrcSkip) >> 2]} << 1; }

// The register after the eight bytes of ones that stand for InfiniBand's local route header.
constexpr uint32_t kAfterRouteHeader = 0xdebb20e3;
// For each 8 bytes of the headers: TOS; TTL and checksum; UDP's checksum; FECN and BECN.
constexpr std::array<uint64_t, kIcrcHeadersBytes / 8> kMasks = {0xff00, 0xffff00ff, 0, 0xffff0000,
                                                                0xff};

// Slicing by 8.
constexpr auto kTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t value = byte;
    for (auto& table : tables) table[byte] = value = times_x(value, 8);
  }
  return tables;
}();

uint32_t step_by_tables(uint32_t state, uint64_t word) {
  word ^= state;
  state = 0;
  for (size_t byte = 0; byte < 8; ++byte) state ^= kTables[7 - byte][word >> 8 * byte & 0xff];
  return state;
}

uint32_t update_by_tables(uint32_t state, Bytes bytes) {
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    state = step_by_tables(state, load<uint64_t>(bytes.data()));
  }
  for (const std::byte byte : bytes) {
    state = state >> 8 ^ kTables[0][(state ^ std::to_integer<uint32_t>(byte)) & 0xff];
  }
  return state;
}

uint32_t skip_by_shifts(uint32_t state, int32_t zeros) {
  const uint64_t factor = factor_to_skip(zeros);
  uint64_t product = 0;
  for (uint32_t bit = 0; bit < 32; ++bit) product ^= -uint64_t{state >> bit & 1} & factor << bit;
  return step_by_tables(0, product << 32) ^ static_cast<uint32_t>(product >> 32);
}

template <auto kStep, auto kUpdate>
uint32_t of_packet_by_words(Bytes start) {
  uint32_t state = kAfterRouteHeader;
  for (size_t word = 0; word < kMasks.size(); ++word) {
    state = kStep(state, load<uint64_t>(&start[8 * word]) | kMasks[word]);
  }
  return kUpdate(state, start.subspan(kIcrcHeadersBytes));
}

#ifdef __x86_64__

// Folding, from Intel's "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ Instruction".
#define WEIR_CLMUL gnu::target("pclmul,sse4.1")
#define WEIR_WIDE_CLMUL gnu::target("pclmul,avx2,vpclmulqdq")

constexpr int64_t factor_of(uint32_t power) { return int64_t{times_x(kOne, power)} << 1; }

// What moves 16 bytes forward by so many.
template <uint32_t kBytes>
[[WEIR_CLMUL]] __m128i distance() {
  constexpr int64_t kHigh = factor_of(8 * kBytes - 32);
  constexpr int64_t kLow = factor_of(8 * kBytes + 32);
  return _mm_set_epi64x(kHigh, kLow);
}

[[WEIR_CLMUL]] inline __m128i fold(__m128i earlier, __m128i by, __m128i later) {
  return _mm_clmulepi64_si128(earlier, by, 0x00) ^ later ^ _mm_clmulepi64_si128(earlier, by, 0x11);
}

[[WEIR_WIDE_CLMUL]] inline __m256i fold(__m256i earlier, __m256i by, __m256i later) {
  return _mm256_clmulepi64_epi128(earlier, by, 0x00) ^ later ^
         _mm256_clmulepi64_epi128(earlier, by, 0x11);
}

inline __m128i load_16(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

[[WEIR_WIDE_CLMUL]] inline __m256i load_32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

// Barrett's reduction of 64 bits.
[[WEIR_CLMUL]] inline uint32_t remainder_of(__m128i value) {
  const __m128i low_word = _mm_set_epi32(0, 0, 0, -1);
  const __m128i constants = _mm_set_epi64x(0x1f7011641, int64_t{kPolynomial} << 1 | 1);
  const __m128i quotient = _mm_clmulepi64_si128(value & low_word, constants, 0x10) & low_word;
  return _mm_extract_epi32(value ^ _mm_clmulepi64_si128(quotient, constants, 0x00), 1);
}

// `sum` stands for the 16 bytes before `rest`, and all before them.
[[WEIR_CLMUL, gnu::always_inline]] inline uint32_t finish(__m128i sum, Bytes rest) {
  const __m128i by_16 = distance<16>();
  for (; rest.size() >= 16; rest = rest.subspan(16)) sum = fold(sum, by_16, load_16(rest.data()));
  if (!rest.empty()) {
    // A shuffle's negative index gives a zero.
    const __m128i index =
        _mm_set_epi8(-1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, -12, -13, -14, -15, -16);
    const __m128i up = _mm_add_epi8(index, _mm_set1_epi8(static_cast<char>(rest.size())));
    const __m128i stays = _mm_shuffle_epi8(sum, up ^ _mm_set1_epi8(-128));
    const __m128i last = load_16(rest.data() + rest.size() - 16);
    sum = fold(_mm_shuffle_epi8(sum, up), by_16, _mm_blendv_epi8(last, stays, up));
  }
  constexpr int64_t kBy64Bits = factor_of(64);
  sum = _mm_srli_si128(sum, 8) ^ _mm_clmulepi64_si128(sum, by_16, 0x10);
  const __m128i low_word = sum & _mm_set_epi32(0, 0, 0, -1);
  return remainder_of(_mm_srli_si128(sum, 4) ^
                      _mm_clmulepi64_si128(low_word, _mm_cvtsi64_si128(kBy64Bits), 0x00));
}

[[WEIR_CLMUL]] uint32_t fold_narrow(__m128i sum, Bytes rest) {
  if (rest.size() >= 112) {
    __m128i second = load_16(&rest[0]);
    __m128i third = load_16(&rest[16]);
    __m128i fourth = load_16(&rest[32]);
    const __m128i by = distance<64>();
    for (rest = rest.subspan(48); rest.size() >= 64; rest = rest.subspan(64)) {
      sum = fold(sum, by, load_16(&rest[0]));
      second = fold(second, by, load_16(&rest[16]));
      third = fold(third, by, load_16(&rest[32]));
      fourth = fold(fourth, by, load_16(&rest[48]));
    }
    sum = fold(sum, distance<48>(),
               fold(second, distance<32>(), fold(third, distance<16>(), fourth)));
  }
  return finish(sum, rest);
}

template <uint32_t kBytes>
[[WEIR_WIDE_CLMUL]] __m256i wide_distance() {
  return _mm256_broadcastsi128_si256(distance<kBytes>());
}

[[WEIR_WIDE_CLMUL]] uint32_t fold_wide(__m128i sum, Bytes rest) {
  constexpr size_t kFetchAhead = 512;
  if (rest.size() < 16) return finish(sum, rest);
  __m256i first = _mm256_set_m128i(load_16(rest.data()), sum);
  rest = rest.subspan(16);
  if (rest.size() >= 96) {
    __m256i second = load_32(&rest[0]);
    __m256i third = load_32(&rest[32]);
    __m256i fourth = load_32(&rest[64]);
    const __m256i by = wide_distance<128>();
    for (rest = rest.subspan(96); rest.size() >= 128; rest = rest.subspan(128)) {
      // So few rounds fit in the processor's window that it would not fetch ahead by itself.
      if (rest.size() > kFetchAhead + 64) {
        __builtin_prefetch(&rest[kFetchAhead]);
        __builtin_prefetch(&rest[kFetchAhead + 64]);
      }
      first = fold(first, by, load_32(&rest[0]));
      second = fold(second, by, load_32(&rest[32]));
      third = fold(third, by, load_32(&rest[64]));
      fourth = fold(fourth, by, load_32(&rest[96]));
    }
    first = fold(first, wide_distance<96>(),
                 fold(second, wide_distance<64>(), fold(third, wide_distance<32>(), fourth)));
  }
  for (; rest.size() >= 32; rest = rest.subspan(32)) {
    first = fold(first, wide_distance<32>(), load_32(rest.data()));
  }
  return finish(
      fold(_mm256_castsi256_si128(first), distance<16>(), _mm256_extracti128_si256(first, 1)),
      rest);
}

template <auto kFold>
[[WEIR_CLMUL]] uint32_t of_packet_by_folding(Bytes start) {
  const auto first = (load<uint64_t>(start.data()) | kMasks[0]) ^ kAfterRouteHeader;
  const __m128i second = load_16(&start[8]) | load_16(&kMasks[1]);
  const __m128i third = load_16(&start[24]) | load_16(&kMasks[3]);
  return kFold(fold(_mm_set_epi64x(static_cast<int64_t>(first), 0), distance<32>(),
                    fold(second, distance<16>(), third)),
               start.subspan(kIcrcHeadersBytes));
}

template <auto kFold>
uint32_t update_by_folding(uint32_t state, Bytes bytes) {
  if (bytes.size() < 16) return update_by_tables(state, bytes);
  return kFold(load_16(bytes.data()) ^ _mm_cvtsi32_si128(static_cast<int>(state)),
               bytes.subspan(16));
}

[[WEIR_CLMUL]] uint32_t skip_by_clmul(uint32_t state, int32_t zeros) {
  return remainder_of(_mm_clmulepi64_si128(_mm_cvtsi32_si128(static_cast<int>(state)),
                                           _mm_cvtsi64_si128(factor_to_skip(zeros)), 0));
}

void add_accelerated(std::vector<Crc>& crcs) {
  if (!__builtin_cpu_supports("pclmul") || !__builtin_cpu_supports("sse4.1")) return;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq")) {
    crcs.push_back({"vpclmulqdq", of_packet_by_folding<fold_wide>, update_by_folding<fold_wide>,
                    skip_by_clmul});
  }
  crcs.push_back({"pclmulqdq", of_packet_by_folding<fold_narrow>, update_by_folding<fold_narrow>,
                  skip_by_clmul});
}

#elif defined(__aarch64__)

#define WEIR_CRC32 gnu::target("+crc")

[[WEIR_CRC32]] inline uint32_t step_by_crc32(uint32_t state, uint64_t word) {
  return __crc32d(state, word);
}

[[WEIR_CRC32]] uint32_t update_by_crc32(uint32_t state, Bytes bytes) {
  // An instruction takes two or three cycles, and one can start in each. So three thirds run side
  // by side, where that pays for joining them.
  constexpr size_t kLeastForThirds = 1536;
  while (bytes.size() >= kLeastForThirds) {
    const auto third = static_cast<uint32_t>(std::min<size_t>(bytes.size() / 24 * 8, kMaxCrcSkip));
    uint32_t middle = 0;
    uint32_t last = 0;
    for (size_t at = 0; at < third; at += 8) {
      state = __crc32d(state, load<uint64_t>(&bytes[at]));
      middle = __crc32d(middle, load<uint64_t>(&bytes[at + third]));
      last = __crc32d(last, load<uint64_t>(&bytes[at + 2 * third]));
    }
    state = skip_by_shifts(skip_by_shifts(state, third) ^ middle, third) ^ last;
    bytes = bytes.subspan(3 * third);
  }
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    state = __crc32d(state, load<uint64_t>(bytes.data()));
  }
  for (const std::byte byte : bytes) state = __crc32b(state, std::to_integer<uint8_t>(byte));
  return state;
}

[[WEIR_CRC32, gnu::flatten]] uint32_t of_packet_by_crc32(Bytes start) {
  return of_packet_by_words<step_by_crc32, update_by_crc32>(start);
}

void add_accelerated(std::vector<Crc>& crcs) {
  if ((getauxval(AT_HWCAP) & HWCAP_CRC32) == 0) return;
  crcs.push_back({"crc32", of_packet_by_crc32, update_by_crc32, skip_by_shifts});
}

#else

void add_accelerated(std::vector<Crc>& /*crcs*/) {}

#endif

}  // namespace

std::span<const Crc> available_crcs() {
  static const std::vector<Crc> crcs = [] {
    std::vector<Crc> found;
    add_accelerated(found);
    found.push_back({"tables", of_packet_by_words<step_by_tables, update_by_tables>,
                     update_by_tables, skip_by_shifts});
    return found;
  }();
  return crcs;
}

}  // namespace weir::wire
