// The reduction of one chunk.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/aggregate/member_set.hpp"
#include "dataplane/aggregate/payload.hpp"
#include "dataplane/aggregate/subtree.hpp"

namespace weir::aggregate {

// A slot is free, open or closed. An open slot is full once every member below has arrived or is
// absent. The root closes a full slot at once, and any other aggregator when the result comes.
class Slot {
 public:
  // These three parts belong to the ring, the uplink and the sampler. open() resets them.
  struct RingState {
    uint32_t completion = 0;  // The lane's completion count, just after this slot closed.
    bool holds_quota = false;
  };
  struct UplinkState {
    uint32_t sent_as = 0;       // The uplink's TX count, just after this slot last went up.
    uint32_t idle_us = 0;       // Of the last child to arrive, to be passed up.
    bool awaits_nack = false;   // It went up once and in order, so a gap there means its loss.
    bool was_recalled = false;  // The parent lost what had bypassed this slot.
  };
  struct Sample {
    enum class Kind : uint8_t { kNone, kStart, kStream };
    Kind kind = Kind::kNone;
    Time opened_at;
  };

  // `words` has room for kSets of `below`. `early` has a place for each child in a reproducible
  // job, and is empty in any other.
  static constexpr size_t kSets = 3;
  Slot(Members below, uint64_t* words, std::span<Buffer> early)
      : below_(below),
        arrived_(below, words),
        absent_(below, words + MemberSet::words_for(below)),
        requested_(below, words + 2 * MemberSet::words_for(below)),
        early_(early) {}

  bool is_free() const { return state_ == State::kFree; }
  bool is_closed() const { return state_ == State::kClosed; }
  bool is_full() const { return arrived_.size() == below_.count; }
  // Closed, and every absent member has asked for the result.
  bool is_retired() const { return is_closed() && requested_.size() == absent_.size(); }
  // A bypassed slot sums nothing: each contribution goes on to the parent as it is.
  bool is_bypassed() const { return is_bypassed_; }
  bool holds_round() const { return !is_free() && call_.is_round(); }
  bool has_all(Members members) const { return arrived_.count(members) == members.count; }
  // Whether a payload for these members would count one of them twice.
  bool overlaps(Members members) const {
    return are_absent(members) || arrived_.count(members) != count_absent(members);
  }

  // The members that contribute nothing, and those of them that have asked for the result.
  const MemberSet& absent() const { return absent_; }
  const MemberSet& requested() const { return requested_; }
  bool are_absent(Members members) const { return count_absent(members) == members.count; }
  // A slot first waits for contributions. Once full, it waits for the absent members' requests.
  bool waits_for(Members members) const {
    return is_full() ? requested_.count(members) != count_absent(members) : !has_all(members);
  }
  uint16_t waiting_count() const {
    return is_full() ? absent_.size() - requested_.size() : below_.count - arrived_.size();
  }

  // These describe the chunk from open() until release().
  const wire::Call& call() const { return call_; }
  const wire::Chunk& chunk() const { return chunk_; }
  uint16_t first_child() const { return first_child_; }
  uint16_t first_member() const { return first_member_; }
  uint16_t last_child() const { return last_child_; }
  // Of kCongested, kRetransmitted, kRepaired, kReplayed, kHeaderOnly and kZeros.
  wire::Flags flags() const { return flags_; }
  const wire::Telemetry& telemetry() const { return telemetry_; }
  // Every rank that has arrived holds all results before this sequence number.
  uint32_t least_received() const { return least_received_; }
  // The sum of a full slot, or the result of a closed one. Empty where there is no payload.
  Buffer buffer() const { return buffer_; }
  uint32_t payload_bytes() const {
    return buffer_ && (flags_ & kNoPayload) == 0 ? chunk_.bytes : 0;
  }

  // The ICRC job that summing this payload would do first, or null.
  reduce::IcrcJob* job_for(const Payload& payload) const {
    const bool has_job = payload.icrc_jobs != nullptr && !payload.icrc_jobs->empty();
    return has_job && kernel_->fold_with_icrc != nullptr ? payload.icrc_jobs->data() : nullptr;
  }

  // Gives a free slot the header's call, which must be valid, and room for its payload.
  void open(const wire::Header& header, const wire::Chunk& chunk, Buffer buffer, bool is_bypassed);
  // Must come before any payload.
  void mark_absent(Members members);
  // Records an absent member's request. False if it has asked before.
  bool note_request(const wire::Header& header);
  // Counts members that have not arrived yet. With no memory it returns false and counts nothing.
  // A payload that the header's kZeros stands for must be given in full.
  bool take(const wire::Header& header, const Payload& payload, SlotMemory& memory);
  // Lets the children send again what bypassed this slot.
  void forget_arrivals() { arrived_.assign(absent_); }
  // Puts the absent bitmap before the sum, for the way up.
  void prepend(wire::Bytes bitmap);
  // Closes the slot with its own sum as the result.
  void close(wire::Flags flags = 0) {
    state_ = State::kClosed;
    flags_ |= flags;
  }
  // Closes the slot with the parent's result, which replaces the sum.
  void close(const wire::Header& header, Buffer result, SlotMemory& memory);
  void release_buffers(SlotMemory& memory);
  void release(SlotMemory& memory);

  RingState ring;
  UplinkState uplink;
  uint16_t absent_in_job = 0;  // How many of the whole job's ranks the result lacks.
  Sample sample;

 private:
  enum class State : uint8_t { kFree, kOpen, kClosed };

  uint32_t count_absent(Members members) const {
    return absent_.size() == 0 ? 0 : absent_.count(members);
  }
  void note_received(uint32_t received);
  bool store(const wire::Header& header, const Payload& payload, SlotMemory& memory);
  void finish(const wire::Header& last, SlotMemory& memory);
  void fold(const Payload& input, uint16_t weight);
  void fold_parts(const Payload& input, uint16_t weight) const;
  void fold_part(std::byte* sums, const std::byte* part, size_t count, uint16_t weight,
                 std::span<reduce::IcrcJob>* jobs) const;

  Members below_;
  State state_ = State::kFree;
  bool is_bypassed_ = false;
  bool in_order_ = false;
  bool has_folded_zeros_ = false;
  wire::Flags flags_ = 0;
  uint16_t folded_weight_ = 0;
  uint16_t folded_children_ = 0;
  uint16_t first_child_ = 0;
  uint16_t first_member_ = 0;
  uint16_t last_child_ = 0;
  uint32_t least_received_ = 0;
  uint32_t elements_ = 0;  // As the kernel counts them: an int8 block is one.
  wire::Telemetry telemetry_;
  wire::Call call_;
  wire::Chunk chunk_;
  const reduce::Kernel* kernel_ = nullptr;
  Buffer buffer_;
  MemberSet arrived_;  // Includes the absent members.
  MemberSet absent_;
  MemberSet requested_;
  std::span<Buffer> early_;  // Contributions that came before their turn, by child.
};

}  // namespace weir::aggregate
