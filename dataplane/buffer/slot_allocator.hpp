// One core's slot buffers, which it cuts from blocks in each tree's size class.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "dataplane/aggregate/counter.hpp"
#include "dataplane/aggregate/tree_spec.hpp"
#include "dataplane/aggregate/tree_table.hpp"
#include "dataplane/buffer/pools.hpp"

namespace weir::pipeline {

// A block serves one tree, and goes back to its pool once it is empty. A tree takes another only
// when its own are full, so it never holds a block more than it has reserved, however other trees
// come and go.
//
// Each buffer has an mbuf, so that frames can chain to it. The allocator always keeps a reference,
// so no driver ever frees one. A buffer that no frame shares touches only its block's one cache
// line.
class alignas(128) SlotAllocator {
 public:
  // It prefers the earlier pools, whose buffers are block_bytes() long.
  SlotAllocator(std::vector<const Pool*> pools, uint32_t max_chunk_bytes)
      : pools_(std::move(pools)), max_chunk_bytes_(max_chunk_bytes) {}

  static uint32_t block_bytes(uint32_t max_chunk_bytes);

  // Only the core calls these four.
  aggregate::Buffer acquire(const aggregate::TreeSpec& tree);
  void release(aggregate::Buffer buffer);
  // Returns the mbuf of a buffer that is held. It has no headroom.
  static rte_mbuf& mbuf_of(aggregate::Buffer buffer);
  // Takes back what other threads have released, and what frames no longer share.
  void reclaim() {
    if (leaving_.first != nullptr || returned_.load(std::memory_order_relaxed) != nullptr) {
      reclaim_some();
    }
  }

  // Any thread may call these two.
  static void release_from_afar(aggregate::Buffer buffer);
  uint64_t bytes_in_use() const;

 private:
  struct Block;
  struct Piece;
  struct Fifo {
    Piece* first = nullptr;
    Piece* last = nullptr;
  };

  const Block* next_in_cache() const;
  Block* take_block(const aggregate::TreeSpec& tree);
  void cut(Block& block, const rte_mbuf& memory, uint32_t pieces) const;
  void link(Block& block);
  void unlink(Block& block);
  bool free_or_keep(Block& block, uint32_t index);
  void reclaim_some();

  const std::vector<const Pool*> pools_;
  const uint32_t max_chunk_bytes_;
  Fifo leaving_;  // Released, but still shared by a frame.
  aggregate::Counter held_bytes_;
  // By tree, the blocks that have a free buffer. The one that was used last is first.
  std::array<Block*, aggregate::TreeTable::kCapacity> with_room_{};

  alignas(128) std::atomic<Piece*> returned_{nullptr};
  std::atomic<uint64_t> returned_bytes_{0};
};

}  // namespace weir::pipeline
