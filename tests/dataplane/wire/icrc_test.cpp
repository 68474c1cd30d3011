#include "dataplane/wire/roce/icrc.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <string>
#include <vector>

namespace weir::wire {
namespace {

using Buffer = std::vector<std::byte>;

// The definition, a bit at a time.
uint32_t reference(uint32_t state, Bytes bytes) {
  for (const std::byte byte : bytes) {
    state ^= std::to_integer<uint32_t>(byte);
    for (int bit = 0; bit < 8; ++bit) state = state >> 1 ^ ((state & 1) != 0 ? 0xedb88320 : 0);
  }
  return state;
}

constexpr std::array<size_t, 7> kMaskedOffsets = {1, 8, 10, 11, 26, 27, 32};

Buffer noise(size_t size) {
  std::mt19937 random(size);
  Buffer bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

std::vector<size_t> sizes_from(size_t least) {
  std::vector<size_t> sizes = {1084, 1535, 1536, 1559, 4096, 4157, 9001, 13000};
  for (size_t size = least; size < 450; ++size) sizes.push_back(size);
  return sizes;
}

TEST(Icrc, EveryWayIsEthernetsCrcAtAnySizeAndAlignment) {
  for (const Crc& way : available_crcs()) {
    EXPECT_EQ(~way.update(~0U, std::as_bytes(std::span("123456789", 9))), 0xcbf43926) << way.name;
    for (const size_t size : sizes_from(0)) {
      const Buffer bytes = noise(size + size % 7);
      const Bytes part = Bytes(bytes).last(size);
      const auto state = static_cast<uint32_t>(size * 0x9e3779b9);
      ASSERT_EQ(way.update(state, part), reference(state, part)) << way.name << ", " << size;
      Buffer copy(size);
      ASSERT_EQ(way.copy(copy.data(), part), reference(0, part)) << way.name << ", " << size;
      ASSERT_TRUE(std::ranges::equal(copy, part));
    }
  }
}

TEST(Icrc, EveryWayMasksWhatRoutersChange) {
  for (const size_t size : sizes_from(kIcrcHeadersBytes)) {
    const Buffer packet = noise(size);
    Buffer masked = packet;
    for (const size_t offset : kMaskedOffsets) masked[offset] = std::byte{0xff};
    const uint32_t expected = reference(reference(~0U, Buffer(8, std::byte{0xff})), masked);
    for (const Crc& way : available_crcs()) {
      ASSERT_EQ(way.of_packet(packet), expected) << way.name << ", " << size;
    }
  }
}

TEST(Icrc, EveryWaySkipsZerosAndBack) {
  uint32_t expected = 0x89abcdef;
  for (int32_t zeros = 0; zeros <= int32_t{kMaxCrcSkip}; zeros += 4) {
    for (const Crc& way : available_crcs()) {
      ASSERT_EQ(way.skip(0x89abcdef, zeros), expected) << way.name << ", " << zeros;
      if (-zeros < kMinCrcSkip) continue;
      ASSERT_EQ(way.skip(expected, -zeros), 0x89abcdef) << way.name << ", " << zeros;
    }
    expected = reference(expected, Buffer(4));
  }
}

TEST(Icrc, EveryWayBalancesAPacketsStartToZero) {
  for (const Crc& way : available_crcs()) {
    Buffer start = noise(kBalancedBytes);
    std::byte* const word = &start[kBalancedBytes - kBalanceBack];
    ASSERT_NE(way.of_packet(start), 0);
    store(word, load<uint32_t>(word) ^ way.balance(start.data()));
    EXPECT_EQ(way.of_packet(start), 0) << way.name;
  }
}

TEST(Icrc, APacketOfLinuxsIsIntactUntilACoveredByteChanges) {
  const std::string digits =
      "4500003079df40004011ac410a4d00010a4d0002c19012b7001c0000"
      "1100ffff00000014000000641f000001b16da759";
  Buffer packet;
  for (size_t at = 0; at < digits.size(); at += 2) {
    packet.push_back(static_cast<std::byte>(std::stoi(digits.substr(at, 2), nullptr, 16)));
  }
  ASSERT_TRUE(has_intact_icrc(packet));
  for (size_t at = 0; at < packet.size(); ++at) {
    Buffer changed = packet;
    changed[at] ^= std::byte{4};
    EXPECT_EQ(has_intact_icrc(changed), std::ranges::count(kMaskedOffsets, at) != 0) << at;
  }
}

}  // namespace
}  // namespace weir::wire
