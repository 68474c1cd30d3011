#include "dataplane/aggregate/lane.hpp"

#include <algorithm>
#include <utility>

namespace weir::aggregate {
namespace {

wire::Path to_lane(wire::Path path, uint16_t lane) {
  path.remote.port += lane;
  return path;
}

// For a lane that has no buffers yet.
class NoMemory final : public SlotMemory {
  Buffer acquire() override { return {}; }
  void release(Buffer /*buffer*/) override {}
};

}  // namespace

Lane::Lane(const Common& common, uint16_t index, SharedPool* pool)
    : common_(common),
      tree_(common.spec),
      below_(tree_.members()),
      index_(index),
      roster_bytes_(wire::roster_bytes(tree_.world())),
      parent_path_(tree_.parent ? to_lane(tree_.parent->path, index) : wire::Path{}),
      allowance_(tree_, pool),
      expected_(tree_.children.size()),
      passed_end_(tree_.children.size()),
      keeps_results_(tree_.children.size()),
      attendance_(index == 0 && !tree_.parent ? tree_.world() : 0),
      punctuality_(index == 0 ? tree_.children.size() : 0),
      stuck_on_(tree_.children.size()) {
  for (const Child& child : tree_.children) {
    paths_.push_back(to_lane(child.path, child.tree ? index : 0));
  }
  const size_t count = size_t{2} * tree_.window;
  const size_t words = Slot::kSets * MemberSet::words_for(below_);
  const size_t places = tree_.reproducible ? tree_.children.size() : 0;
  member_words_.resize(count * words);
  early_.resize(count * places);
  slots_.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    slots_.emplace_back(below_, &member_words_[i * words],
                        std::span(early_).subspan(i * places, places));
  }
  NoMemory none;
  restart(0, none);
}

Verdict Lane::receive(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io) {
  const wire::Type type = header.preamble.type;
  const bool is_upward = type == wire::Type::kContribution || type == wire::Type::kQuery;
  if (is_upward ? header.child >= tree_.child_count() : !tree_.parent) return Verdict::kMalformed;

  if (header.epoch != epoch_) [[unlikely]] {
    if (header.epoch < epoch_) {
      if (type == wire::Type::kQuery) send_report({}, header.child, oldest_, wire::kSummons, io);
      return Verdict::kStaleEpoch;
    }
    restart(header.epoch, io);
  }
  if (is_upward && (header.preamble.flags & wire::kDirect) != 0) [[unlikely]] {
    return from_member(header, body, marked, io);
  }
  if (type == wire::Type::kContribution) return contribute(header, body, marked, io);
  if (type == wire::Type::kQuery) return answer(header, body, io);
  return from_parent(header, body, marked, io);
}

void Lane::restart(uint32_t epoch, SlotMemory& memory) {
  release(memory);
  counters_.closed.set(counters_.opened.get());
  counters_.released.set(counters_.opened.get());
  stuck_.store(false, std::memory_order_relaxed);
  epoch_ = epoch;
  oldest_ = first_open_ = held_by_all_ = closings_ = tree_.first_sequence;
  std::ranges::fill(expected_, tree_.first_sequence);
  std::ranges::fill(passed_end_, tree_.first_sequence);
  uplink_ = {.next = tree_.first_sequence, .closings_seen = tree_.first_sequence};
}

void Lane::release(SlotMemory& memory) {
  for (Slot& each : slots_) {
    if (each.is_free()) continue;
    each.release(memory);
    release_allowance(each);
  }
}

void Lane::release_allowance(Slot& slot) {
  if (std::exchange(slot.notes.has_allowance, false)) allowance_.give_back();
}

Verdict Lane::check_range(uint32_t sequence) const {
  if (wire::precedes(sequence, oldest_)) return Verdict::kStaleSequence;
  const uint32_t distance = sequence - oldest_;
  // An open slot of a reproducible job may hold a buffer for each child.
  const bool fits = distance < 2 * tree_.window &&
                    (!tree_.reproducible || distance < first_open_ - oldest_ + tree_.window);
  return fits ? Verdict::kTaken : Verdict::kBeyondWindow;
}

void Lane::note_closed(uint32_t sequence, SlotMemory& memory) {
  Slot& closed = slot(sequence);
  closed.notes.closed_as = ++closings_;
  counters_.closed.add();
  if (sequence == stuck_sequence_) stuck_.store(false, std::memory_order_relaxed);
  if (closed.is_settled()) settle(sequence, memory);
}

// Moves the ring on, and leaves the slot itself as it is.
void Lane::settle(uint32_t sequence, SlotMemory& memory) {
  if (sequence == stuck_sequence_) stuck_.store(false, std::memory_order_relaxed);
  while (first_open_ - oldest_ < slots_.size() && slot(first_open_).is_settled()) ++first_open_;
  const uint32_t held = slot(sequence).least_progress();
  release_before(wire::precedes(held, sequence) ? held : sequence, memory);
}

void Lane::release_before(uint32_t end, SlotMemory& memory) {
  while (oldest_ != first_open_ && wire::precedes(oldest_, end)) {
    slot(oldest_).release(memory);
    release_allowance(slot(oldest_++));
    counters_.released.add();
  }
  if (!tree_.parent) held_by_all_ = oldest_;
}

wire::Header Lane::header_for(wire::Type type, uint32_t sequence) const {
  return {.preamble = {.type = type},
          .tree = tree_.id,
          .key = tree_.key,
          .lane = index_,
          .epoch = epoch_,
          .sequence = sequence,
          .progress = closings_};
}

void Lane::address(wire::Header& header, uint16_t child) const {
  header.tree = tree_.children[child].tree.value_or(tree_.id);
  header.child = child;
}

uint16_t Lane::child_above(uint16_t member) const {
  const auto is_before = [&](const Child& each) { return each.members.end() <= member; };
  return static_cast<uint16_t>(std::ranges::partition_point(tree_.children, is_before) -
                               tree_.children.begin());
}

uint32_t Lane::bytes_from(Members members, const wire::Chunk& chunk, uint8_t flags) const {
  if ((flags & wire::kMoot) != 0) return 0;
  return chunk.is_reduced() || members.contains(common_.members[chunk.source]) ? chunk.bytes : 0;
}

uint32_t Lane::bytes_to(Members members, const wire::Chunk& chunk, uint8_t flags) const {
  if ((flags & wire::kMoot) != 0) return 0;
  if (chunk.destination != wire::kEveryRank) {
    return members.contains(common_.members[chunk.destination]) ? chunk.bytes : 0;
  }
  return !chunk.is_reduced() && members == Members{common_.members[chunk.source], 1} ? 0
                                                                                     : chunk.bytes;
}

bool Lane::is_stuck_on(uint16_t child) const {
  return stuck_.load(std::memory_order_acquire) && stuck_on_[child].load(std::memory_order_relaxed);
}

}  // namespace weir::aggregate
