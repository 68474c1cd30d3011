#include "dataplane/aggregate/slot_ring.hpp"

#include <utility>

namespace weir::aggregate {

SlotRing::SlotRing(const Subtree& tree, uint8_t lane, SharedPool* pool)
    : waits(tree),
      sampler(lane == 0 ? tree.spec.children.size() : 0),
      tree_(tree),
      params_(tree.spec.params),
      template_{.version = params_.version, .key = params_.key, .lane = lane},
      mask_(2 * params_.window - 1),
      quota_(tree.spec, pool),
      oldest_(params_.first_sequence),
      first_open_(oldest_),
      released_by_root_(oldest_),
      completions_(oldest_) {
  const size_t count = size_t{mask_} + 1;
  const size_t words = Slot::kSets * MemberSet::words_for(tree.below);
  const size_t places = params_.reproducible ? tree.spec.children.size() : 0;
  member_words_.resize(count * words);
  early_.resize(count * places);
  slots_.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    slots_.emplace_back(tree.below, &member_words_[i * words],
                        std::span(early_).subspan(i * places, places));
  }
}

Verdict SlotRing::check_range(uint32_t sequence) const {
  if (wire::precedes(sequence, oldest_)) return Verdict::kStaleSequence;
  const uint32_t distance = sequence - oldest_;
  // A reproducible job has at most one window of open slots, as each may buffer every child.
  const bool fits = distance <= mask_ &&
                    (!params_.reproducible || distance < first_open_ - oldest_ + params_.window);
  return fits ? Verdict::kTaken : Verdict::kBeyondWindow;
}

// Whether a slot is bypassed is decided once, so no partial sum overlaps what went up before it.
Verdict SlotRing::open(const wire::Header& header, const wire::Chunk& chunk, LaneIo& io) {
  const wire::Call& call = header.call;
  const bool has_parent = tree_.spec.parent.has_value();
  bool is_bypassed = has_parent && (only_root_sums(call) || call.is_round());
  Buffer buffer;
  if (!is_bypassed && (tree_.bytes_from(tree_.below, chunk, 0) != 0 || call.is_partial())) {
    if (quota_.take()) {
      buffer = io.acquire();
      if (!buffer) quota_.give_back();
    }
    is_bypassed = !buffer;
    if (is_bypassed && (!has_parent || params_.reproducible)) return Verdict::kNoSlotMemory;
  }
  Slot& slot = at(header.sequence);
  slot.open(header, chunk, buffer, is_bypassed);
  slot.ring.holds_quota = static_cast<bool>(buffer);
  counters.opened.add();
  if (is_bypassed && !call.is_round()) counters.bypassed.add();
  sampler.on_open(slot, header, io);
  return Verdict::kTaken;
}

// Ranks that disagree on a call split it differently among the lanes, so their later calls meet out
// of step. Only the same call number shows the disagreement, and chunk 0 always shares a slot.
Verdict SlotRing::refuse(const wire::Header& header, LaneIo& io) {
  wire::Call other = at(header.sequence).call();
  other.chunk = header.call.chunk;
  // A call's round and its chunks are two steps of the same call.
  if (other.has_quorum() && header.call.has_quorum()) other.kind = header.call.kind;
  if (other.number != header.call.number || other == header.call) return Verdict::kOutOfStep;
  if (!tree_.is_valid(header.call)) return Verdict::kMalformed;
  io.raise(mismatch(header));
  return Verdict::kMismatch;
}

Fault SlotRing::mismatch(const wire::Header& header) {
  const Slot& slot = at(header.sequence);
  return {.kind = Fault::Kind::kMismatch,
          .tree = tree_.spec.id,
          .child = header.child,
          .rank = tree_.spec.ranks[header.members.first],
          .other_rank = tree_.spec.ranks[slot.first_member()],
          .key = params_.key,
          .call = header.call,
          .other_call = slot.call()};
}

void SlotRing::on_closed(uint32_t sequence, SlotMemory& memory) {
  Slot& closed = at(sequence);
  closed.ring.completion = ++completions_;
  counters.closed.add();
  waits.end(sequence);
  if (closed.is_retired()) on_retired(sequence, memory);
}

// This never releases the slot itself, whose result the caller still has to send.
void SlotRing::on_retired(uint32_t sequence, SlotMemory& memory) {
  waits.end(sequence);
  while (first_open_ - oldest_ <= mask_ && at(first_open_).is_retired()) ++first_open_;
  const uint32_t received = at(sequence).least_received();
  release_before(wire::precedes(received, sequence) ? received : sequence, memory);
}

// Ranks send as far as the root's watermark allows, so this ring must advance as the root's has.
void SlotRing::follow_root(uint32_t released, SlotMemory& memory) {
  if (!wire::precedes(released_by_root_, released)) return;
  released_by_root_ = released;
  release_before(released, memory);
}

void SlotRing::release_before(uint32_t end, SlotMemory& memory) {
  while (oldest_ != first_open_ && wire::precedes(oldest_, end)) {
    at(oldest_).release(memory);
    return_quota(at(oldest_++));
    counters.released.add();
  }
  if (!tree_.spec.parent) released_by_root_ = oldest_;
}

void SlotRing::return_quota(Slot& slot) {
  if (std::exchange(slot.ring.holds_quota, false)) quota_.give_back();
}

void SlotRing::restart(wire::Epoch epoch, SlotMemory& memory) {
  clear(memory);
  counters.closed.set(counters.opened.get());
  counters.released.set(counters.opened.get());
  waits.reset();
  template_.epoch = epoch;
  oldest_ = first_open_ = released_by_root_ = completions_ = params_.first_sequence;
}

void SlotRing::clear(SlotMemory& memory) {
  for (Slot& slot : slots_) {
    if (slot.is_free()) continue;
    slot.release(memory);
    return_quota(slot);
  }
}

wire::Header SlotRing::header(wire::Type type, uint32_t sequence) const {
  wire::Header header = template_;
  header.type = type;
  header.sequence = sequence;
  return header;
}

}  // namespace weir::aggregate
