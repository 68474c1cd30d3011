#include "dataplane/buffer/slot_allocator.hpp"

#include <bit>
#include <new>
#include <utility>

#include "dataplane/aggregate/size_class.hpp"
#include "dataplane/base/prefetch.hpp"

namespace weir::pipeline {

// A block's memory holds all its pieces, and then their buffers.
struct alignas(RTE_CACHE_LINE_SIZE) SlotAllocator::Piece {
  rte_mbuf mbuf;
  Metadata metadata;
  Block* block;
  Piece* next;  // Among the leaving or the returned.
};

// It takes the place of the metadata in the block's own mbuf, which a new pool has zeroed. A block
// stays cut while it is in the pool.
struct SlotAllocator::Block {
  SlotAllocator* owner;
  Block* previous;
  Block* next;
  rte_mempool* pool;
  Piece* pieces;
  uint16_t count;
  uint16_t stride;
  uint16_t charge;  // For each buffer.
  uint16_t chunk_bytes;
  uint16_t tree;
  // These have a bit for each buffer.
  uint32_t free;
  uint32_t shared;  // Its mbuf was asked for.

  uint32_t all() const { return (1U << count) - 1; }
  std::byte* data(uint32_t index) const {
    return reinterpret_cast<std::byte*>(pieces + count) + size_t{index} * stride;
  }

  // A buffer's handle is its block's address, plus its index.
  void* handle(uint32_t index) { return reinterpret_cast<std::byte*>(this) + index; }
  static std::pair<Block&, uint32_t> of(aggregate::Buffer buffer) {
    const uint32_t index = reinterpret_cast<uintptr_t>(buffer.handle) % RTE_CACHE_LINE_SIZE;
    return {*reinterpret_cast<Block*>(static_cast<std::byte*>(buffer.handle) - index), index};
  }
};

uint32_t SlotAllocator::block_bytes(uint32_t max_chunk_bytes) {
  static_assert(aggregate::SizeClass(wire::kMinChunkBytes, wire::kMaxChunkBytes).buffers_per_block <
                32);
  const uint32_t most =
      aggregate::SizeClass(wire::kMinChunkBytes, max_chunk_bytes).buffers_per_block;
  return wire::slot_bytes(max_chunk_bytes) + most * (sizeof(Piece) + RTE_CACHE_LINE_SIZE) -
         RTE_PKTMBUF_HEADROOM;
}

aggregate::Buffer SlotAllocator::acquire(const aggregate::TreeSpec& tree) {
  Block* block = with_room_[tree.id];
  // An earlier tree with this number may have left blocks of another class.
  while (block != nullptr && block->chunk_bytes != tree.params.chunk_bytes) block = block->next;
  if (block == nullptr) block = take_block(tree);
  if (block == nullptr) return {};

  const uint32_t index = std::countr_zero(block->free);
  block->free &= block->free - 1;
  if (block->free == 0) unlink(*block);
  held_bytes_.add(block->charge);
  const Block* next = with_room_[tree.id] != nullptr ? with_room_[tree.id] : next_in_cache();
  if (next != nullptr && next->free != 0)
    prefetch(next->data(std::countr_zero(next->free)), block->chunk_bytes);
  return {block->data(index), block->handle(index)};
}

// The block that take_block() will most likely get next, or null.
inline const SlotAllocator::Block* SlotAllocator::next_in_cache() const {
  const rte_mempool_cache* const cache =
      rte_mempool_default_cache(pools_.front()->get(), rte_lcore_id());
  if (cache == nullptr || cache->len == 0) return nullptr;
  return reinterpret_cast<const Block*>(static_cast<rte_mbuf*>(cache->objs[cache->len - 1]) + 1);
}

SlotAllocator::Block* SlotAllocator::take_block(const aggregate::TreeSpec& tree) {
  static_assert(sizeof(Block) <= kMetadataBytes && offsetof(Piece, metadata) == sizeof(rte_mbuf));
  for (const Pool* const pool : pools_) {
    rte_mbuf* const memory = rte_mbuf_raw_alloc(pool->get());
    if (memory == nullptr) continue;
    auto& block = *reinterpret_cast<Block*>(memory + 1);
    const aggregate::SizeClass size(tree.params.chunk_bytes, max_chunk_bytes_);
    if (block.count != size.buffers_per_block) cut(block, *memory, size.buffers_per_block);
    block.owner = this;
    block.charge = static_cast<uint16_t>(size.buffer_bytes);
    block.chunk_bytes = static_cast<uint16_t>(tree.params.chunk_bytes);
    block.tree = tree.id;
    link(block);
    prefetch_line(next_in_cache());
    return &block;
  }
  return nullptr;
}

void SlotAllocator::cut(Block& block, const rte_mbuf& memory, uint32_t pieces) const {
  block.pool = memory.pool;
  block.pieces = static_cast<Piece*>(memory.buf_addr);
  block.count = static_cast<uint16_t>(pieces);
  block.stride = RTE_ALIGN_CEIL(wire::slot_bytes(max_chunk_bytes_) / pieces, RTE_CACHE_LINE_SIZE);
  block.free = block.all();
  for (uint32_t index = 0; index < pieces; ++index) {
    rte_mbuf& mbuf = (new (&block.pieces[index]) Piece{.block = &block})->mbuf;
    mbuf.buf_addr = block.data(index);
    rte_mbuf_iova_set(&mbuf,
                      rte_mbuf_iova_get(&memory) + RTE_PTR_DIFF(mbuf.buf_addr, memory.buf_addr));
    mbuf.buf_len = block.stride;
    mbuf.priv_size = kMetadataBytes;
    mbuf.pool = memory.pool;
    mbuf.nb_segs = 1;
    rte_mbuf_refcnt_set(&mbuf, 1);
  }
}

inline void SlotAllocator::link(Block& block) {
  block.previous = nullptr;
  block.next = std::exchange(with_room_[block.tree], &block);
  if (block.next != nullptr) block.next->previous = &block;
}

inline void SlotAllocator::unlink(Block& block) {
  (block.previous != nullptr ? block.previous->next : with_room_[block.tree]) = block.next;
  if (block.next != nullptr) block.next->previous = block.previous;
}

rte_mbuf& SlotAllocator::mbuf_of(aggregate::Buffer buffer) {
  const auto [block, index] = Block::of(buffer);
  Piece& piece = block.pieces[index];
  if ((block.shared & 1U << index) == 0) {
    block.shared |= 1U << index;
    piece.metadata = {};
  }
  return piece.mbuf;
}

void SlotAllocator::release(aggregate::Buffer buffer) {
  const auto [block, index] = Block::of(buffer);
  held_bytes_.set(held_bytes_.get() - block.charge);
  free_or_keep(block, index);
}

// Returns false if a frame still shares the buffer, which then waits among the leaving ones.
inline bool SlotAllocator::free_or_keep(Block& block, uint32_t index) {
  Piece& piece = block.pieces[index];
  const uint32_t bit = 1U << index;
  if ((block.shared & bit) != 0 && __atomic_load_n(&piece.mbuf.refcnt, __ATOMIC_ACQUIRE) != 1) {
    piece.next = nullptr;
    (leaving_.first != nullptr ? leaving_.last->next : leaving_.first) = &piece;
    leaving_.last = &piece;
    return false;
  }
  if (block.free == 0) link(block);
  block.free |= bit;
  block.shared &= ~bit;
  if (block.free == block.all()) {
    unlink(block);
    rte_mempool_put(block.pool, reinterpret_cast<rte_mbuf*>(&block) - 1);
  }
  return true;
}

void SlotAllocator::release_from_afar(aggregate::Buffer buffer) {
  const auto [block, index] = Block::of(buffer);
  Piece& piece = block.pieces[index];
  SlotAllocator& owner = *block.owner;
  owner.returned_bytes_ += block.charge;
  piece.next = owner.returned_.load(std::memory_order_relaxed);
  while (!owner.returned_.compare_exchange_weak(piece.next, &piece, std::memory_order_release,
                                                std::memory_order_relaxed)) {
  }
}

void SlotAllocator::reclaim_some() {
  const auto free_first = [this](Piece*& list) {
    const Piece* const piece = std::exchange(list, list->next);
    return free_or_keep(*piece->block, piece - piece->block->pieces);
  };
  if (returned_.load(std::memory_order_relaxed) != nullptr) {
    Piece* returned = returned_.exchange(nullptr, std::memory_order_acquire);
    while (returned != nullptr) free_first(returned);
  }
  // Stop at a buffer that is still shared. It goes to the end, so it holds up no other for long.
  while (leaving_.first != nullptr && free_first(leaving_.first)) {
  }
}

uint64_t SlotAllocator::bytes_in_use() const {
  const uint64_t returned = returned_bytes_;
  return std::max(held_bytes_.get(), returned) - returned;
}

}  // namespace weir::pipeline
