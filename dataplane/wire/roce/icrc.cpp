#include "dataplane/wire/roce/icrc.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "dataplane/wire/roce/icrc_parts.hpp"

#ifdef __aarch64__
#include <arm_acle.h>
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace weir::wire {
namespace {

using namespace icrc_parts;

// What skipping each number of 32-bit words multiplies by.
constexpr auto kSkips = [] {
  std::array<uint32_t, (kMaxCrcSkip - kMinCrcSkip) / 4 + 1> powers{over_x(kOne, -8 * kMinCrcSkip)};
  for (size_t words = 1; words < powers.size(); ++words) {
    powers[words] = times_x(powers[words - 1], 32);
  }
  return powers;
}();

int64_t factor_to_skip(int32_t zeros) { return int64_t{kSkips[(zeros - kMinCrcSkip) >> 2]} << 1; }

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

template <auto kUpdate>
uint32_t copy_then_update(std::byte* to, Bytes bytes) {
  std::copy(bytes.begin(), bytes.end(), to);
  return kUpdate(0, bytes);
}

// A way that makes its last two functions of the first three.
template <auto kOfPacket, auto kUpdate, auto kSkip>
Crc way(std::string_view name) {
  const auto balance = [](const std::byte* packet) {
    return kSkip(kOfPacket({packet, kBalancedBytes}), -kBalanceBack);
  };
  return {name, kOfPacket, kUpdate, kSkip, copy_then_update<kUpdate>, balance};
}

#ifdef __x86_64__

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

[[WEIR_WIDE_CLMUL, gnu::always_inline]] inline uint32_t finish(__m256i sum, Bytes rest) {
  for (; rest.size() >= 32; rest = rest.subspan(32)) {
    sum = fold(sum, wide_distance<32>(), load_32(rest.data()));
  }
  return finish(fold(_mm256_castsi256_si128(sum), distance<16>(), _mm256_extracti128_si256(sum, 1)),
                rest);
}

[[WEIR_WIDE_CLMUL]] uint32_t fold_wide(__m128i sum, Bytes rest) {
  constexpr size_t kFetchAhead = 512;
  if (rest.size() < 16) return finish(sum, rest);
  if (rest.size() < WideFold::kFirstBytes) {
    return finish(_mm256_set_m128i(load_16(rest.data()), sum), rest.subspan(16));
  }
  WideFold wide(sum, rest.data());
  for (rest = rest.subspan(WideFold::kFirstBytes); rest.size() >= WideFold::kStepBytes;
       rest = rest.subspan(WideFold::kStepBytes)) {
    // So few rounds fit in the processor's window that it would not fetch ahead by itself.
    if (rest.size() > kFetchAhead + 64) {
      __builtin_prefetch(&rest[kFetchAhead]);
      __builtin_prefetch(&rest[kFetchAhead + 64]);
    }
    wide.step(rest.data());
  }
  return finish(wide.joined(), rest);
}

template <auto kFold>
[[WEIR_CLMUL]] uint32_t of_packet_by_folding(Bytes start) {
  return kFold(fold_headers(start.data()), start.subspan(kIcrcHeadersBytes));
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

[[WEIR_WIDE_CLMUL]] inline void copy_step(std::byte* to, Bytes bytes, size_t at) {
  for (const size_t end = at + WideFold::kStepBytes; at != end; at += 32) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + at), load_32(&bytes[at]));
  }
}

// The multiplications run while the stores wait for their cache lines.
[[WEIR_WIDE_CLMUL]] uint32_t copy_wide(std::byte* to, Bytes bytes) {
  constexpr size_t kStep = WideFold::kStepBytes;
  if (bytes.size() < kStep) return copy_then_update<update_by_folding<fold_wide>>(to, bytes);
  WideFold wide(load_16(bytes.data()), &bytes[16]);
  copy_step(to, bytes, 0);
  size_t at = kStep;
  for (; at + kStep <= bytes.size(); at += kStep) {
    wide.step(&bytes[at]);
    copy_step(to, bytes, at);
  }
  copy_step(to, bytes, bytes.size() - kStep);
  return finish(wide.joined(), bytes.subspan(at));
}

// What moves the 16 bytes at an offset to where balance() wants the register.
template <int32_t kOffset>
[[WEIR_WIDE_CLMUL]] __m128i to_balance() {
  return distance<kBalancedBytes - kBalanceBack - 16 - kOffset>();
}

template <int32_t kOffset>
[[WEIR_WIDE_CLMUL]] __m256i fold_to_balance(__m256i bytes, __m256i sum) {
  return fold(bytes, _mm256_set_m128i(to_balance<kOffset + 16>(), to_balance<kOffset>()), sum);
}

// Every block has factors of its own, so no multiplication waits for another.
[[WEIR_WIDE_CLMUL]] uint32_t balance_wide(const std::byte* packet) {
  static_assert(kBalancedBytes == 128 + 12);
  const __m256i first =
      (load_32(packet) | load_32(kMasks.data())) ^ _mm256_set_epi64x(0, 0, 0, kAfterRouteHeader);
  __m256i sum = fold_to_balance<0>(first, _mm256_setzero_si256());
  sum = fold_to_balance<32>(load_32(packet + 32) | _mm256_set_epi64x(0, 0, 0, kMasks[4]), sum);
  sum = fold_to_balance<64>(load_32(packet + 64), sum);
  sum = fold_to_balance<96>(load_32(packet + 96), sum);
  const __m128i last = load_16(packet + 124) & _mm_set_epi32(-1, -1, -1, 0);
  return finish(
      fold(last, to_balance<124>(), _mm256_castsi256_si128(sum) ^ _mm256_extracti128_si256(sum, 1)),
      {});
}

void add_accelerated(std::vector<Crc>& crcs) {
  if (!__builtin_cpu_supports("pclmul") || !__builtin_cpu_supports("sse4.1")) return;
  if (WideFold::is_supported()) {
    crcs.push_back({"vpclmulqdq", of_packet_by_folding<fold_wide>, update_by_folding<fold_wide>,
                    skip_by_clmul, copy_wide, balance_wide});
  }
  crcs.push_back(
      way<of_packet_by_folding<fold_narrow>, update_by_folding<fold_narrow>, skip_by_clmul>(
          "pclmulqdq"));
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
  crcs.push_back(way<of_packet_by_crc32, update_by_crc32, skip_by_shifts>("crc32"));
}

#else

void add_accelerated(std::vector<Crc>& /*crcs*/) {}

#endif

}  // namespace

#ifdef __x86_64__
[[WEIR_WIDE_CLMUL]] uint32_t icrc_parts::finish_wide(__m256i sum, Bytes rest) {
  return finish(sum, rest);
}
#endif

std::span<const Crc> available_crcs() {
  static const std::vector<Crc> crcs = [] {
    std::vector<Crc> found;
    add_accelerated(found);
    found.push_back(
        way<of_packet_by_words<step_by_tables, update_by_tables>, update_by_tables, skip_by_shifts>(
            "tables"));
    return found;
  }();
  return crcs;
}

}  // namespace weir::wire
