// The reduction of one chunk.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/reduce/kernel.hpp"

namespace weir::aggregate {

class Slot {
 public:
  // `arrived` has a bit for each child. `early` has a place for each in a reproducible job, and is
  // empty in any other.
  Slot(uint16_t children, std::span<uint64_t> arrived, std::span<Buffer> early)
      : children_(children), arrived_(arrived), early_(early) {}

  bool is_free() const { return arrivals_ == 0; }
  bool is_closed() const { return arrivals_ == children_; }
  bool has(uint16_t child) const { return (arrived_[child / 64] >> child % 64 & 1) != 0; }
  uint16_t absent_count() const { return children_ - arrivals_; }

  // These describe the chunk from prepare() until release().
  const wire::Call& call() const { return call_; }
  const wire::Chunk& chunk() const { return chunk_; }
  uint16_t first_child() const { return first_child_; }
  bool is_congested() const { return congested_; }
  // Every child that has arrived holds all results before this sequence number.
  uint32_t least_progress() const { return least_progress_; }
  Buffer result() const { return buffer_; }

  // Readies a free slot for the header's valid call. It stays free until take() succeeds.
  void prepare(const wire::Header& header);
  // Counts a child that has not arrived yet. With no memory it returns false and counts nothing.
  bool take(const wire::Header& header, wire::Bytes payload, bool marked, SlotMemory& memory);
  void release(SlotMemory& memory);

 private:
  bool store(uint16_t child, wire::Bytes payload, SlotMemory& memory);
  void fold(const std::byte* input);

  uint16_t children_;
  uint16_t arrivals_ = 0;
  uint16_t folded_ = 0;
  uint16_t first_child_ = 0;
  uint32_t least_progress_ = 0;
  uint32_t elements_ = 0;
  bool congested_ = false;
  bool in_rank_order_ = false;
  wire::Call call_;
  wire::Chunk chunk_;
  const reduce::Kernel* kernel_ = nullptr;
  Buffer buffer_;
  std::span<uint64_t> arrived_;
  std::span<Buffer> early_;
};

}  // namespace weir::aggregate
