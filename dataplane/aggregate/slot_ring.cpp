#include "dataplane/aggregate/slot_ring.hpp"

#include <algorithm>
#include <utility>

namespace weir::aggregate {
namespace {

// A lane that has closed no slot for this long waits for a late rank, and not for a lost packet.
constexpr Duration kStall = std::chrono::milliseconds(50);

}  // namespace

SlotRing::SlotRing(const Subtree& tree, uint8_t lane, SharedPool* pool)
    : waits(tree),
      sampler(lane == 0 ? tree.spec.children.size() : 0),
      tree_(tree),
      params_(tree.spec.params),
      template_{.version = params_.version, .key = params_.key, .lane = lane},
      mask_(2 * params_.window - 1),
      early_per_slot_(static_cast<uint32_t>(tree.spec.buffers_per_chunk() - 2)),
      quota_(tree.spec, pool),
      oldest_(params_.first_sequence),
      first_open_(oldest_),
      end_(oldest_),
      released_by_root_(oldest_),
      completions_(oldest_),
      review_at_(oldest_),
      slots_(tree),
      receipts_(tree),
      no_members_(Slot::kSets * MemberSet::words_for(tree.below)),
      free_slot_(tree.below, no_members_.data(), {}) {
  if (tree.spec.is_elastic) elastic_.emplace(tree.spec, *pool);
}

Verdict SlotRing::check_range(uint32_t sequence) const {
  if (wire::precedes(sequence, oldest_)) return Verdict::kStaleSequence;
  const uint32_t distance = sequence - oldest_;
  // A reproducible job has at most one window of open slots, as each may buffer every child.
  const bool fits = distance <= mask_ &&
                    (!params_.reproducible || distance < first_open_ - oldest_ + params_.window);
  return fits ? Verdict::kTaken : Verdict::kBeyondWindow;
}

Verdict SlotRing::extend(uint32_t end) {
  if (elastic_ && !elastic_->covers(buffers_until(end))) return Verdict::kNoSlotMemory;
  slots_.prepare(end_, end);
  end_ = end;
  return Verdict::kTaken;
}

void SlotRing::report_shortage(wire::Nack& nack, LaneIo& io) {
  const Slot& first = at(first_open_);
  if (first.is_closed()) return waits.report(first, first_open_, nack, io);
  const Child& child = tree_.spec.children[receipts_.child_behind()];
  nack.waiting_count = 1;
  if (!child.tree) nack.waiting_for = tree_.spec.ranks[child.members.first];
}

void SlotRing::on_receipt(const wire::Header& header, LaneIo& io) {
  // Version 1 has no receipts.
  if (params_.version == 1) return;
  if (const uint32_t held = header.received - oldest_; held != 0 && held <= end_ - oldest_) {
    const uint64_t position = counters.released.get();
    const uint64_t by_all = receipts_.note(header.child, position + held, position);
    release_before(oldest_ + static_cast<uint32_t>(by_all), io);
  }
  if (elastic_) shrink_if_stalled(io);
}

// Demand is what the ranks have in flight with room to grow, or the rest of the call at once. At
// the end of the lane's part of a call there is none, since the job may then be idle.
void SlotRing::review_window(const wire::Call& call) {
  const uint64_t in_flight = end_ - oldest_;
  const uint64_t chunks = wire::chunk_count(call, tree_.spec.world());
  const uint64_t next_lane = uint64_t{call.chunk} * params_.lanes / chunks + 1;
  const uint64_t rest = (chunks * next_lane + params_.lanes - 1) / params_.lanes - call.chunk - 1;
  elastic_->review(buffers_until(end_), rest == 0 ? 0 : std::max(in_flight + in_flight / 2, rest));
  review_at_ = first_open_ + static_cast<uint32_t>(std::min(in_flight, rest));
}

// A job that waits for a late rank must not keep more than its share from the others. So the lane
// forgets its last sums, none of which has left it. The children send those chunks again.
void SlotRing::shrink_if_stalled(LaneIo& io) {
  const Time now = io.now();
  if (now - checked_at_ < kStall) return;
  checked_at_ = now;
  const uint64_t closed = counters.closed.get();
  if (std::exchange(closed_at_check_, closed) != closed) return;
  for (const uint64_t limit = elastic_->limit(); buffers_until(end_) > limit; --end_) {
    Slot& last = at(end_ - 1);
    if (last.is_free()) continue;
    if (last.is_full() || last.is_bypassed() || last.call().has_quorum()) break;
    last.release(io);
    return_quota(last);
    waits.end(end_ - 1);
    counters.opened.set(counters.opened.get() - 1);
  }
  elastic_->resize(buffers_until(end_));
  review_at_ = first_open_;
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
  // A sync has the number of a call, and is not what a caller asked for.
  const bool has_sync =
      other.kind == wire::CallKind::kSync || header.call.kind == wire::CallKind::kSync;
  if (other.number != header.call.number || other == header.call ||
      (has_sync && other.kind != header.call.kind))
    return Verdict::kOutOfStep;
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
  if (elastic_ && !wire::precedes(first_open_, review_at_)) review_window(at(sequence).call());
}

// Ranks send as far as the root's watermark allows, so this ring must advance as the root's has.
void SlotRing::follow_root(uint32_t released, SlotMemory& memory) {
  if (!wire::precedes(released_by_root_, released)) return;
  released_by_root_ = released;
  release_before(released, memory);
}

// Slots are released in runs, a round trip after they and their buffers' handles were last used.
inline void SlotRing::prefetch_for_release() {
  constexpr uint32_t kAhead = 8;
  prefetch(slots_.address_of(oldest_ + 2 * kAhead), sizeof(Slot));
  if (first_open_ - oldest_ > kAhead) prefetch_line(slots_[oldest_ + kAhead].buffer().handle);
}

void SlotRing::release_before(uint32_t end, SlotMemory& memory) {
  while (oldest_ != first_open_ && wire::precedes(oldest_, end)) {
    prefetch_for_release();
    Slot& slot = slots_[oldest_++];
    slot.release(memory);
    return_quota(slot);
    counters.released.add();
  }
  if (!tree_.spec.parent) released_by_root_ = oldest_;
  if (oldest_ == end_) on_empty();
}

void SlotRing::on_empty() {
  if (!elastic_) return;
  elastic_->resize(0);
  slots_.park();
  review_at_ = oldest_;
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
  receipts_.clear();
  oldest_ = first_open_ = end_ = params_.first_sequence;
  released_by_root_ = completions_ = review_at_ = params_.first_sequence;
}

void SlotRing::clear(SlotMemory& memory) {
  for (uint32_t sequence = oldest_; sequence != end_; ++sequence) {
    Slot& slot = slots_[sequence];
    if (slot.is_free()) continue;
    slot.release(memory);
    return_quota(slot);
  }
  first_open_ = end_ = oldest_;
  if (elastic_) elastic_->resize(0);
  slots_.park();
}

wire::Header SlotRing::header(wire::Type type, uint32_t sequence) const {
  wire::Header header = template_;
  header.type = type;
  header.sequence = sequence;
  return header;
}

}  // namespace weir::aggregate
