// The reduction of one chunk.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/aggregate/tree_spec.hpp"
#include "dataplane/reduce/kernel.hpp"

namespace weir::aggregate {

class Slot {
 public:
  // What the lane notes of the slot's exchanges with its parent and children.
  struct Notes {
    uint32_t closed_as = 0;     // The lane's count of closings, this one included.
    uint32_t forwarded_as = 0;  // Its count of partial sums sent up, this one's last included.
    bool awaits_nack = false;   // It went up in order and once, so a gap there means its loss.
    bool has_allowance = false;
  };

  // `arrived` has a bit for each of `below`. `early` has a place for each child in a reproducible
  // job, and is empty in any other.
  Slot(Members below, std::span<uint64_t> arrived, std::span<Buffer> early)
      : below_(below), arrived_(arrived), early_(early) {}

  bool is_free() const { return state_ == State::kFree; }
  bool is_closed() const { return state_ == State::kClosed; }
  bool is_full() const { return arrivals_ == below_.count; }
  // It sums nothing: each contribution goes on to the parent as it is.
  bool passes() const { return passes_; }
  uint32_t count_arrived(Members members) const;
  uint16_t absent_count() const { return below_.count - arrivals_; }

  // These describe the chunk from open() until release().
  const wire::Call& call() const { return call_; }
  const wire::Chunk& chunk() const { return chunk_; }
  uint16_t first_child() const { return first_child_; }
  uint16_t first_member() const { return first_member_; }
  uint16_t last_child() const { return last_child_; }
  // Of kCongested, kResent, kFinal and kMoot.
  uint8_t flags() const { return flags_; }
  const wire::Telemetry& telemetry() const { return telemetry_; }
  // Every rank that has arrived holds all results before this sequence number.
  uint32_t least_progress() const { return least_progress_; }
  // The sum of a full slot, or the result of a closed one. Empty where there is no payload.
  Buffer buffer() const { return buffer_; }

  // Gives a free slot the header's valid call, and room for its payload.
  void open(const wire::Header& header, const wire::Chunk& chunk, Buffer buffer, bool passes);
  // Counts members that have not arrived yet. With no memory it returns false and counts nothing.
  bool take(const wire::Header& header, wire::Bytes payload, bool marked, SlotMemory& memory);
  // For a slot that passes, when its parent lacks some of what went through.
  void forget_arrivals();
  // With its own sum as the result.
  void close() { state_ = State::kClosed; }
  // With its parent's result, which replaces the sum.
  void close(const wire::Header& header, Buffer result, bool marked, SlotMemory& memory);
  void release_buffers(SlotMemory& memory);
  void release(SlotMemory& memory);

  Notes notes;

 private:
  enum class State : uint8_t { kFree, kOpen, kClosed };

  void mark_arrived(Members members);
  bool store(const wire::Header& header, wire::Bytes payload, SlotMemory& memory);
  void fold(const std::byte* input, uint16_t weight);

  Members below_;
  State state_ = State::kFree;
  uint8_t flags_ = 0;
  bool passes_ = false;
  bool in_order_ = false;
  uint16_t arrivals_ = 0;
  uint16_t folded_weight_ = 0;
  uint16_t folded_children_ = 0;
  uint16_t first_child_ = 0;
  uint16_t first_member_ = 0;
  uint16_t last_child_ = 0;
  uint32_t least_progress_ = 0;
  uint32_t elements_ = 0;
  wire::Telemetry telemetry_;
  wire::Call call_;
  wire::Chunk chunk_;
  const reduce::Kernel* kernel_ = nullptr;
  Buffer buffer_;
  std::span<uint64_t> arrived_;
  std::span<Buffer> early_;
};

}  // namespace weir::aggregate
