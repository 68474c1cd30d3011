// Slot buffers in their size classes, and pools on their NUMA nodes.
#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "ctrl/switch/daemon/memory_layout.hpp"
#include "dataplane/aggregate/size_class.hpp"
#include "dataplane/buffer/slot_allocator.hpp"
#include "tests/ctrl/switch/rig.hpp"

namespace weir::test {
namespace {

using aggregate::Buffer;
using pipeline::SlotAllocator;

aggregate::TreeSpec tree_of(uint16_t id, uint32_t chunk_bytes) {
  return {.id = id, .params = {.chunk_bytes = chunk_bytes}};
}

// A core with blocks on its own node, and on another.
class Slots : public testing::Test {
 protected:
  static constexpr uint32_t kBlocks = 4;

  static pipeline::Pool make_pool(const std::string& name) {
    Rig::start_dpdk();
    return {name, kBlocks, SlotAllocator::block_bytes(wire::kMaxChunkBytes), {.on_heap = false}};
  }
  uint32_t blocks_in_use() const {
    return rte_mempool_in_use_count(near.get()) + rte_mempool_in_use_count(far.get());
  }

  const pipeline::Pool near = make_pool("near");
  const pipeline::Pool far = make_pool("far");
  SlotAllocator slots{{&near, &far}, wire::kMaxChunkBytes};
};

TEST_F(Slots, EachClassFillsAllBlocksWithBuffersThatDoNotOverlap) {
  for (const uint32_t chunk : {1400U, 8192U, 256U, 4096U, 1168U, 2728U, 1024U}) {
    const aggregate::SizeClass size(chunk, wire::kMaxChunkBytes);
    std::vector<Buffer> buffers;
    while (const Buffer buffer = slots.acquire(tree_of(1, chunk))) {
      std::memset(buffer.data, static_cast<int>(buffers.size()), wire::slot_bytes(chunk));
      buffers.push_back(buffer);
    }
    ASSERT_EQ(buffers.size(), 2 * kBlocks * size.buffers_per_block);
    EXPECT_EQ(slots.bytes_in_use(), buffers.size() * size.buffer_bytes);
    for (size_t index = 0; index < buffers.size(); ++index) {
      const std::span bytes(buffers[index].data, wire::slot_bytes(chunk));
      EXPECT_EQ(std::ranges::count(bytes, static_cast<std::byte>(index)), bytes.size());
      const rte_mbuf& mbuf = SlotAllocator::mbuf_of(buffers[index]);
      EXPECT_EQ(pipeline::bytes_of(mbuf).data(), bytes.data());
      EXPECT_EQ(mbuf.pool, (index < buffers.size() / 2 ? near : far).get());
      slots.release(buffers[index]);
    }
    EXPECT_EQ(blocks_in_use(), 0);
  }
}

TEST_F(Slots, ATreeThatEndsLeavesWholeBlocks) {
  std::vector<Buffer> ending;
  for (int count = 0; count < 8; ++count) {
    ending.push_back(slots.acquire(tree_of(1, 1024)));
    slots.acquire(tree_of(2, 1024));
  }
  std::jthread([&] { std::ranges::for_each(ending, SlotAllocator::release_from_afar); }).join();
  EXPECT_EQ(slots.bytes_in_use(), 8 * 2048);
  slots.reclaim();
  EXPECT_EQ(blocks_in_use(), 1);
}

TEST_F(Slots, ABufferThatAFrameSharesIsNotHandedOutAgain) {
  const std::array shared{slots.acquire(tree_of(1, 1024)), slots.acquire(tree_of(2, 1024))};
  std::array<rte_mbuf*, 2> in_frames{};
  for (size_t index = 0; index < 2; ++index) {
    in_frames[index] = &SlotAllocator::mbuf_of(shared[index]);
    rte_mbuf_refcnt_update(in_frames[index], 1);
    slots.release(shared[index]);
  }
  slots.reclaim();
  for (const uint32_t chunk : {1024U, 8192U}) {  // The second is a later tree with that number.
    const Buffer other = slots.acquire(tree_of(1, chunk));
    EXPECT_NE(other.data, shared[0].data);
    EXPECT_GE(SlotAllocator::mbuf_of(other).buf_len, wire::slot_bytes(chunk));
    slots.release(other);
  }
  for (const uint32_t left : {1U, 0U}) {
    rte_pktmbuf_free_seg(in_frames[left]);
    slots.reclaim();
    slots.reclaim();
    EXPECT_EQ(blocks_in_use(), left);
  }
}

TEST(MemoryLayout, CoresAndNicsUseTheirOwnNodes) {
  const config::SwitchConfig config{.cores = 4, .ports = {{.mtu = 1500}, {.mtu = 1500}}};
  const control::MemoryLayout layout(config, {1, 1, 1, 0}, {{0, 0}, {1, 3}});
  ASSERT_EQ(layout.nodes.size(), 3);
  const auto numa_node = [&](size_t index) { return layout.nodes[index].numa_node; };
  EXPECT_EQ(numa_node(layout.node_of_core[0]), 1);
  EXPECT_EQ(numa_node(layout.node_of_core[3]), 0);
  EXPECT_EQ(numa_node(layout.node_of_port[0]), 0);
  EXPECT_EQ(numa_node(layout.node_of_port[1]), 3);

  const uint64_t blocks = config.aggregation.memory_bytes / wire::slot_bytes(wire::kMaxChunkBytes);
  EXPECT_GT(layout.nodes[layout.node_of_core[0]].sizes.slots, blocks * 3 / 4);
  EXPECT_GT(layout.nodes[layout.node_of_core[3]].sizes.slots, blocks / 4);
  EXPECT_EQ(layout.nodes[layout.node_of_port[1]].sizes.slots, 1);
  EXPECT_EQ(control::MemoryLayout(config, {}, {{1, 3}}).nodes.size(), 1);
}

}  // namespace
}  // namespace weir::test
