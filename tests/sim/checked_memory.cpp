#include "tests/sim/checked_memory.hpp"

#include <gtest/gtest.h>

#include <cstring>

namespace weir::sim {
namespace {

constexpr std::byte kPoison{0xdb};
constexpr uint32_t kGuardBytes = 64;

bool is_poison(wire::Bytes bytes) {
  return bytes[0] == kPoison && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0;
}

bool starts_with(wire::Bytes bytes, wire::Bytes start) {
  return start.empty() || std::memcmp(bytes.data(), start.data(), start.size()) == 0;
}

}  // namespace

aggregate::Buffer CheckedMemory::acquire(uint64_t owner, uint32_t bytes) {
  if (free_.empty()) free_.push_back(&blocks_.emplace_back());
  Block& block = *free_.back();
  free_.pop_back();
  block.bytes.resize(bytes + kGuardBytes, kPoison);
  EXPECT_TRUE(is_poison(block.bytes)) << "a slot buffer was written after its release";
  block.in_use = true;
  block.owner = owner;
  held_[owner] += bytes;
  bytes_in_use_ += bytes;
  return {block.bytes.data(), &block};
}

void CheckedMemory::release(aggregate::Buffer buffer) {
  Block& block = *static_cast<Block*>(buffer.handle);
  ASSERT_TRUE(block.in_use) << "a slot buffer was released twice";
  EXPECT_TRUE(is_poison(wire::Bytes(block.bytes).last(kGuardBytes))) << "a slot buffer overflowed";
  EXPECT_TRUE(starts_with(block.bytes, block.shared)) << "a result changed after it was sent";
  std::memset(block.bytes.data(), static_cast<int>(kPoison), block.bytes.size());
  block.shared.clear();
  block.in_use = false;
  held_[block.owner] -= block.bytes.size() - kGuardBytes;
  bytes_in_use_ -= block.bytes.size() - kGuardBytes;
  free_.push_back(&block);
}

wire::Bytes CheckedMemory::share(aggregate::Buffer buffer, uint32_t bytes) {
  if (bytes == 0) return {};
  Block& block = *static_cast<Block*>(buffer.handle);
  EXPECT_TRUE(block.in_use) << "a result was sent from a released buffer";
  if (block.shared.empty()) block.shared.assign(buffer.data, buffer.data + bytes);
  EXPECT_EQ(block.shared.size(), bytes) << "one result was sent in two lengths";
  return {buffer.data, bytes};
}

}  // namespace weir::sim
