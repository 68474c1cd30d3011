// The reduction of one chunk.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/aggregate/member_set.hpp"
#include "dataplane/aggregate/punctuality.hpp"
#include "dataplane/reduce/kernel.hpp"

namespace weir::aggregate {

class Slot {
 public:
  // What the lane notes of the slot's exchanges with its parent and children.
  struct Notes {
    uint32_t closed_as = 0;     // The lane's count of closings, this one included.
    uint32_t forwarded_as = 0;  // Its count of partial sums sent up, this one's last included.
    bool awaits_nack = false;   // It went up in order and once, so a gap there means its loss.
    bool was_recalled = false;  // All had passed, so no child is late: the parent lost it.
    bool has_allowance = false;
    Sample sample = Sample::kNone;
    uint16_t absent = 0;                     // How many of the job's ranks the result lacks.
    uint16_t timekeeper = wire::kEveryRank;  // The member that completed a roll call's quorum.
    uint32_t pause_us = 0;                   // Of the latest child, before the call.
    Time opened_at;                          // Of a sample.
  };

  // `words` has room for kSets of `below`. `early` has a place for each child in a reproducible
  // job, and is empty in any other.
  static constexpr size_t kSets = 3;
  Slot(Members below, uint64_t* words, std::span<Buffer> early)
      : below_(below),
        arrived_(below, words),
        excused_(below, words + MemberSet::words_for(below)),
        heard_(below, words + 2 * MemberSet::words_for(below)),
        early_(early) {}

  bool is_free() const { return state_ == State::kFree; }
  bool is_closed() const { return state_ == State::kClosed; }
  // It is closed, and every member has come for the result.
  bool is_settled() const { return is_closed() && heard_.size() == excused_.size(); }
  bool is_full() const { return arrived_.size() == below_.count; }
  // It sums nothing: each contribution goes on to the parent as it is.
  bool passes() const { return passes_; }
  bool has_all(Members members) const { return arrived_.count(members) == members.count; }
  // Whether a payload for these members would count one of them twice.
  bool overlaps(Members members) const {
    return excuses(members) || arrived_.count(members) != count_excused(members);
  }

  // The members that contribute nothing, and those of them that have asked for the result. Once the
  // slot is full, it waits for the others.
  const MemberSet& excused() const { return excused_; }
  const MemberSet& heard() const { return heard_; }
  bool excuses(Members members) const { return count_excused(members) == members.count; }
  bool lacks(Members members) const {
    return is_full() ? heard_.count(members) != count_excused(members) : !has_all(members);
  }
  uint16_t lacking_count() const {
    return is_full() ? excused_.size() - heard_.size() : below_.count - arrived_.size();
  }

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
  // Before any payload.
  void excuse(Members members);
  // For an excused member. False if it has been heard before.
  bool hear(const wire::Header& header);
  // Counts members that have not arrived yet. With no memory it returns false and counts nothing.
  bool take(const wire::Header& header, wire::Bytes payload, bool marked, SlotMemory& memory);
  // For a slot that passes, when its parent lacks some of what went through.
  void forget_arrivals() { arrived_.assign(excused_); }
  // Puts the roster before the sum, for the way up.
  void prepend(wire::Bytes roster);
  // With its own sum as the result.
  void close(uint8_t flags = 0) {
    state_ = State::kClosed;
    flags_ |= flags;
  }
  // With its parent's result, which replaces the sum.
  void close(const wire::Header& header, Buffer result, bool marked, SlotMemory& memory);
  void release_buffers(SlotMemory& memory);
  void release(SlotMemory& memory);

  Notes notes;

 private:
  enum class State : uint8_t { kFree, kOpen, kClosed };

  uint32_t count_excused(Members members) const {
    return excused_.size() == 0 ? 0 : excused_.count(members);
  }
  void note_progress(uint32_t progress);
  bool store(const wire::Header& header, wire::Bytes payload, SlotMemory& memory);
  void fold(const std::byte* input, uint16_t weight);

  Members below_;
  State state_ = State::kFree;
  uint8_t flags_ = 0;
  bool passes_ = false;
  bool in_order_ = false;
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
  MemberSet arrived_;  // Or excused.
  MemberSet excused_;
  MemberSet heard_;
  std::span<Buffer> early_;
};

}  // namespace weir::aggregate
